# shellcheck shell=bash
# A new child process gets its probes one by one while it runs. No call may be counted at its entry
# and then missed at its return.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile newborn.c
record_work './newborn 60' --children -e step --capture none
check_report '.completed > 0 and .abandoned == 0 and .unpaired == 0'

echo 'the same with probes on the returns, and not a uretprobe'
record_work './newborn 60' --children -e step_and_call --capture none
check_report '.completed > 0 and .abandoned == 0 and .unpaired == 0'

echo 'the same through perf events, as before Linux 6.10'
# These take so long to attach that every child may have ended first.
record_through_perf_events() {
  MICROFLOW_UPROBES=perf record_work './newborn 20' --children -e step --capture none
  check_report '.abandoned == 0 and .unpaired == 0'
}
repeat_until record_through_perf_events reports '.completed > 0'
