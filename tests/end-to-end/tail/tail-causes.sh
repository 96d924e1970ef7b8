# shellcheck shell=bash
# The rarer causes of slow calls, calls that end on another thread, a flood of slow calls, and a
# slow command in Redis.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

check_tails() {
  microflow report --tails --json >tails.json
  check tails.json ".tails | length > 0 and all(.latency_ns == (.breakdown_ns | add)) and ($1)"
}
on_cpu='(.breakdown_ns["on-cpu"] // 0)'
# most FILTER: prints a filter for "true of most calls", since any one may be slow for another
# reason too.
most() { echo "(map(select($1)) | length) > length / 2"; }

compile delays.c -g
record_work './delays reads 10' -e reads --tail 50us --capture args
check_tails "length == 10
  and $(most ".details.syscall == \"read\" and .breakdown_ns.syscall > $on_cpu")"

record_work './delays survives 10' -e survives --tail 500us --capture args
check_tails "length == 10 and $(most ".breakdown_ns[\"page-fault\"] < $on_cpu")"

if (($(nproc) > 1)); then
  record_work './delays moves 10' -e moves --tail 100us --capture args
  check_tails "$(most 'any(.spans[].detail; test("moved from CPU"))')"
fi

# A quota of 1 ms in every 50, in a cgroup of our own.
group=/sys/fs/cgroup/cpu/microflow-test-$$
[[ -e ${group%/*}/cpu.cfs_quota_us ]] || group=/sys/fs/cgroup/${group##*/}
mkdir "$group" || skip 'cannot make a cgroup'
trap 'kill_own_jobs; wait; rmdir "$group"' EXIT
if [[ -e $group/cpu.max ]]; then
  echo '1000 50000' >"$group/cpu.max"
else
  echo 50000 >"$group/cpu.cfs_period_us" || skip 'cgroups have no CPU controller'
  echo 1000 >"$group/cpu.cfs_quota_us"
fi
start_target ./delays computes 3
start_recorder -p "$target" -e computes --tail 1ms --budget off --capture args
echo "$target" >"$group/cgroup.procs"
begin_work
await_work
stop_recorder
stop_target
check_tails 'any(.cause == "throttled") and any(.details.interrupt != null)'

# No cause is given for a call that ends on another thread.
compile fibers.c -g
record_work ./fibers -e yielding --tail 1us --capture args
check_tails 'map(select(.args.fiber == 1))
  | length == 20 and all(.detail | test("changed threads"))'

# When every call is slow, all are counted, but only --max-tails of them are stored. The
# estimated cost of a timer sample may exceed such a call, and must not make it look quick.
record_work './delays computes 20000 30000' -e computes --tail 1us --max-tails 100 --captures 0
check_tails 'length == 100'
check tails.json '.watches[0].triggered == 20000'
check_report '.completed == 20000'
check report.json "$(jq '.tails[0].latency_ns' tails.json) / .functions[0].latency_ns.max > 0.93"

start_redis
fill_redis 200000 0
start_load 200000 -P 16 get key:__rand_int__
start_recorder -p "$redis_pid" -e call --tail 5ms --budget off --captures 0
redis keys '*' >/dev/null
stop_recorder
stop_load
stop_redis
check_tails "any($on_cpu > 5e6 and any(.callers[].name; . == \"aeMain\"))"
