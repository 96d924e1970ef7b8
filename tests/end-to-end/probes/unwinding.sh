# shellcheck shell=bash
# Calls are timed correctly across fibers and under seccomp, and a leaf function gets a uretprobe
# only where that is safe.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile fibers.c -g
record_work ./fibers -e yielding
cmp target.out <(./fibers)
check_report '.completed == 40 and .unpaired == 0 and .abandoned == 0'
check_calls 'length == 40 and all(.return == .args.fiber * 1000 + .args.round)'

compile leaves.cpp -fnon-call-exceptions
exits() {
  sqlite3 microflow.data "SELECT DISTINCT role FROM probe_sites WHERE role IN ('hook', 'return')"
}
microflow doctor --json >doctor.json
safe_exit=$(jq -r '.checks[] | select(.name == "uretprobe")
  | if .status == "ok" then "hook" else "return" end' doctor.json)

for mode in plain seccomp; do
  record_work "./leaves $mode" -e load
  cmp target.out <(./leaves)
  check_report '.completed == 100 and .verified == 100'
  [[ $(exits) == "$safe_exit" ]]
done

record_work './leaves throws' -e load
cmp target.out <(./leaves throws)
check_report '.completed == 90 and .abandoned == 10'
[[ $(exits) == return ]]

microflow record -e load --budget off -- ./leaves throws >launched.out
cmp launched.out target.out

# When the target installs a signal handler later, the recorder stops using the uretprobe.
start_target ./leaves throws-later
start_recorder -p "$target" -e load --budget off
begin_work
wait_for_text "$target" target.out catching
if [[ $safe_exit == hook ]]; then wait_for_text "$recorder" recorder.err 'signal handler'; fi
begin_work
await_work
stop_recorder
stop_target
check_report '.completed == 190 and .abandoned == 10'

# A leaf that reads its own return address.
record_work ./leaves -e _setjmp
cmp target.out <(./leaves)
[[ $(exits) == return ]]
