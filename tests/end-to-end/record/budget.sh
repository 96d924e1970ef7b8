# shellcheck shell=bash
# Every call that enters is accounted for, under a budget and with a full ring buffer. The
# benchmarks measure how much time the target really loses.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

balanced='.entries == .completed + .abandoned + .unpaired + .in_flight'
has_intervals() {
  (($(sqlite3 -cmd '.timeout 5000' microflow.data 'SELECT count(*) FROM intervals') >= $1))
}
# record_spinning FILTER OPTIONS...: records the target until it has completed calls and the filter
# is true.
record_spinning() {
  start_recorder -p "$target" -e step "${@:2}"
  wait_until has_intervals 2
  wait_until reports ".completed > 0 and $1"
  stop_recorder
}

compile endings.c
start_target ./endings spin
begin_work

record_spinning '.probed_time_fraction < 0.5'
check_report "$balanced and .budget == 0.01 and .unpaired == 0 and .raw_latency_ns.max > 0"
microflow report >report.txt
has_text report.txt 'Probed .* of the time.*budget 1'

# The recorder reuses the threads that detach probes, and does not start new ones for each window.
start_recorder -p "$target" -e step --capture none
until has_intervals 12; do ls "/proc/$recorder/task"; done >threads.txt
stop_recorder
(($(sort -u threads.txt | wc -l) <= 12)) || fail "threads came and went: $(sort -u threads.txt)"

record_spinning '.probed_time_fraction < 0.5' --budget off --max-probed 2%
check_report "$balanced and .budget == null"

MICROFLOW_UPROBES=perf record_spinning '.probed_time_fraction < 0.9' --budget 20%
check_report "$balanced"

record_spinning true --budget off
check_report "$balanced and .probed_time_fraction == 1"
expect_error "--budget: '0%' is out of range" microflow record -p "$target" -e step --budget 0%
begin_work
await_work
has_text target.out 'result 0 '
stop_target

# A call that is already running when the probes go in must not be timed from its middle. The
# fixture makes one such call and then one whole call, so exactly one must be counted. The recorder
# learns of the first call only if its loop gets a CPU before counting starts, so this may take
# several tries.
compile long_loop.c
record_long_loop() {
  start_target ./long_loop
  begin_work
  wait_for_text "$target" target.out looping
  start_recorder -p "$target" -e loops_until_told --budget off
  wait_until has_intervals 1
  kill -USR1 "$target"
  await_work
  stop_recorder
  stop_target
}
repeat_until record_long_loop reports '.entries == 1 and .completed == 1'

# With the reader stopped, the ring fills, and only samples are lost.
compile counted.c
start_target ./counted 5000 0 4
start_recorder -p "$target" -e scale --budget off --ring-pages 4
work_while_recorder_is_stopped
check_report '.entries == 20000 and .completed == 20000 and .lost > 100 and .verified == .captured'
has_text recorder.err 'samples lost because the recorder fell behind'

# Calls that are not yet captured when the recorder must finish are kept, with the reason why they
# cannot be replayed.
compile effects.c
stop_in_a_hurry() {
  start_target ./effects
  MICROFLOW_FINISH_LIMIT=1ns start_recorder -p "$target" -e waits_for_lock --budget off
  work_while_recorder_is_stopped
  check_calls 'length == 3'
}
repeat_until stop_in_a_hurry grep -q 'the recorder fell behind' calls.json
MICROFLOW_FINISH_LIMIT=soon expect_error "MICROFLOW_FINISH_LIMIT: 'soon' is not a duration" \
  microflow record -e scale -- ./counted
