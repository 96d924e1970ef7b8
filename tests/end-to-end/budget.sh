# shellcheck shell=bash
# H8 and H12: the books balance under a budget and under a full ring buffer. How much time the
# target really loses is for the benchmarks.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
need_privilege

balanced='.entries == .completed + .abandoned + .unpaired + .in_flight'
has_intervals() {
  (($(sqlite3 -cmd '.timeout 5000' microflow.data 'SELECT count(*) FROM intervals') >= $1))
}
# record_spinning OPTIONS...
record_spinning() {
  start_recorder -p "$target" -e step "$@"
  wait_until has_intervals 4
  stop_recorder
}

compile endings.c
start_target ./endings spin
begin_work

record_spinning
check_report "$balanced and .budget == 0.01 and .completed > 0 and .unpaired == 0
  and .probed_time_fraction < 0.5 and .latency_ns.p50 == null and .raw_latency_ns.p50 > 0"
microflow report >report.txt
has_text report.txt 'below the probe floor.*Probed .* of the time.*budget 1'

record_spinning --budget off --max-probed 2%
check_report "$balanced and .budget == null and .completed > 0 and .probed_time_fraction < 0.5"

MICROFLOW_UPROBES=perf record_spinning --budget 20%
check_report "$balanced and .completed > 0 and .probed_time_fraction < 0.9"

record_spinning --budget off
check_report "$balanced and .probed_time_fraction > 0.99"
expect_error "--budget: '0%' is out of range" microflow record -p "$target" -e step --budget 0%
begin_work
await_work
has_text target.out 'result 0 '
stop_target

# A call that was running when the probes came is not timed from the middle.
# That takes a turn of its loop before calls are admitted, so the recorder must leave it its CPU.
compile long_loop.c
cpus=$(awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/self/status)
start_target taskset -c "${cpus##*[,-]}" ./long_loop
begin_work
wait_for_text "$target" target.out looping
start_recorder -p "$target" -e loops_until_told --budget off -C "${cpus%%[,-]*}"
wait_until has_intervals 1
kill -USR1 "$target"
await_work
stop_recorder
stop_target
check_report '.entries == 0 and .completed == 0'

# With the reader stopped, the ring fills, and only samples are lost.
compile counted.c
start_target ./counted 5000 0 4
start_recorder -p "$target" -e scale --budget off --ring-pages 4
work_while_recorder_is_stopped
check_report '.entries == 20000 and .completed == 20000 and .lost > 100 and .verified == .captured'
has_text recorder.err 'samples lost because the recorder fell behind'
