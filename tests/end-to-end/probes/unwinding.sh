# shellcheck shell=bash
# H3 and H5: fibers, seccomp, and the leaves for which a uretprobe is and is not safe.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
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

# A handler that comes later makes the recorder give the uretprobe up.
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
