# shellcheck shell=bash
# How near `fitted` comes to production on held-out calls, and to the programs' unprobed timing.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

compile workloads.cpp -g -lsqlite3

percent='def percent: if . == null then "unknown" else (. * 100 | round | tostring) + "%" end;'
good=0 near=0

# judge LABEL REPLAY_OPTIONS...
judge() {
  local began=$EPOCHREALTIME
  microflow replay --json "${@:2}" | jq '.functions[0]' >replay.json
  seconds=$(calculate "$EPOCHREALTIME - $began")
  show "$1: calls, target p50 in ns" \
    "$(jq -r '"\(.replayed) \(.fit.held_out.p50.target_ns)"' replay.json)"
  show "$1: held-out error of p50 and p90" \
    "$(jq -r "$percent"' [.fit.held_out | .p50.error, .p90.error | percent]
      | join(" ")' replay.json)"
}
count_if_good() { good=$((good + $(jq 'if .fit.good then 1 else 0 end' replay.json))); }

# against_own LABEL: the errors of `fitted` and of the hot loop against the unprobed timing.
# The program cannot tell which of its calls lost the CPU, so its p99 is of all calls.
against_own() {
  local p50 p90 p99 errors
  read -r p50 p90 p99 < <(sort -n unprobed.ns |
    awk '{ v[NR] = $1 } END { print v[int(NR / 2)], v[int(NR * 0.9)], v[int(NR * 0.99)] }')
  # error_of SCENARIO QUANTILE OWN_NS
  error_of() {
    jq ".scenarios.$1.latency_ns.$2 | if . then 100 * . / $3 - 100 | round else . end" replay.json
  }
  errors="[$(error_of fitted p50 "$p50"),$(error_of fitted p90 "$p90"),"
  errors+="$(error_of fitted p99 "$p99")]"
  show "$1: fitted against its own $p50, $p90 and $p99 ns, %" "$errors"
  near=$((near + $(jq 'map(. // 100 | fabs) | if .[0] <= 15 and .[1] <= 15 and .[2] <= 25
    then 1 else 0 end' <<<"$errors")))
  show "$1: the hot loop against the first two, %" \
    "$(error_of best p50 "$p50") $(error_of best p90 "$p90")"
}

# record_workload NAME OPTIONS...
record_workload() {
  ./workloads "$1" 2 >/dev/null
  mv own.ns unprobed.ns
  start_target ./workloads "$1" 8
  begin_work
  microflow record -p "$target" -e "$1" -d 7s --captures 1000 "${@:2}" 2>/dev/null
  await_work
  stop_target
}

for name in multiply chase branchy look_up sqlite3_step; do
  if [[ $name == sqlite3_step ]]; then
    record_workload $name --capture hold --budget 40% --max-pause 20ms
  else
    record_workload $name
  fi
  judge $name
  count_if_good
  against_own $name
done

start_redis
fill_redis 2000000 200000
start_load 200000 zrank ranking member:__rand_int__
microflow record -p "$redis_pid" -e zsetRank -d 10s 2>/dev/null
stop_load
stop_redis
judge zsetRank
count_if_good
show 'zsetRank: p50 of best, recorded order, fitted and adverse, ns' \
  "$(jq -r '[.scenarios[].latency_ns.p50] | join(" ")' replay.json)"
target 'zsetRank: seconds for the default replay' "$seconds" 'x < 30'
target 'workloads of six whose p50 and p90 are within 15%' $good 'x >= 5'

record_workload move_order --capture hold --budget 40% --probes patch
judge 'order book'
against_own 'order book'
target 'workloads of six within 15% of their own p50 and p90, and 25% of p99' $near 'x >= 5'
judge 'order book, with --fit-to' --fit-to unprobed.ns
target 'order book: within 15%' "$(jq 'if .fit.good then 1 else 0 end' replay.json)" 'x == 1'
