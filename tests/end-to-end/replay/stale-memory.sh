# shellcheck shell=bash disable=SC2016 # jq's variables
# Live capture reads memory after the call. Such a call is verified only if its replay still does
# the same work as production did.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

# needs_hold FUNCTION REASON
needs_hold() {
  check_calls "all(.status == \"needs-hold\" and (.detail | test(\"$2\")))" -e "$1"
}

# With and without debug information. The recorder is stopped while the target works, so it reads
# memory only after the calls are over.
for debug in -g0 -g; do
  compile stale.c $debug
  start_target ./stale
  start_recorder -p "$target" --budget off \
    -e memoised pushes only_counts takes_job sums_denormals spins_for mostly_in_kernel
  work_while_recorder_is_stopped
  needs_hold memoised 'far longer in production'
  needs_hold pushes 'path depends on long-lived data that it changes'
  needs_hold takes_job 'system call sched_yield, but memory that was read after the call'
  needs_hold sums_denormals MXCSR
  needs_hold spins_for 'floating-point arguments'
  check_calls 'all(.wrote_long_lived) and (map(select(.status == "verified")) | length > 80)' \
    -e only_counts
done

# `replay` also notices that a memoised call does less work, even if the recording calls it
# verified.
start_target ./stale
start_recorder -p "$target" --budget off -e memoised -o lenient.data
work_while_recorder_is_stopped
sqlite3 lenient.data "UPDATE calls SET status = 'verified'"
check_replay '.verified == 0 and .excluded == {"needs-hold": 100}' -i lenient.data -r 1

# The fit matches the latencies of the calls that replay, and not of the slow ones that make system
# calls.
check_calls 'map(select(.status == "syscall")) | length == 120' -e mostly_in_kernel
slow_ns=$(jq '[.calls[] | select(.status == "syscall") | .latency_ns] | min' calls.json)
check_replay ".fit | .target == \"replayed-calls\" and (.replayed_share - 0.4 | fabs) < 0.1
  and .held_out.p50.target_ns < $slow_ns" -e mostly_in_kernel --scenario fitted -r 1
microflow replay -e mostly_in_kernel --scenario fitted -r 1 >replay.txt
has_text replay.txt "The calls that replay are [0-9.]+% of production's"

# No state of the caches makes a call take a second, so this fit is poor, and no gate passes on it.
for _ in {1..100}; do echo 1s; done >seconds.txt
status=0
microflow replay -e only_counts --binary stale --fit-to seconds.txt -r 6 --min-verified 50% \
  --fail-above p50=100000% --json >gate.json || status=$?
((status == 3)) || fail "exit status $status from a gate on a poor fit"
check gate.json '.gate.reason | test("`fitted` does not match production")'
