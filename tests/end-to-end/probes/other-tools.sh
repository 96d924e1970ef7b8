# shellcheck shell=bash
# Other tools in the same process: a debugger must never meet our breakpoints, and somebody else's
# probes get a note.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile intruder.c
compile daemon.c

# intrude trace|stall PID
intrude() {
  rm -f intruder.out
  ./intruder "$@" >intruder.out &
  intruder=$!
  wait_for_text "$intruder" intruder.out tracing
}
send_away() {
  kill "$1"
  wait "$1" || true
}
completed() { microflow report --json | jq '.functions[0].completed'; }
has_timed_more_than() { reports ".completed > $1"; }

start_target ./daemon
begin_work

echo 'a tracer that comes later'
start_recorder -p "$target" -e serve --budget off
wait_until has_timed_more_than 0
has_breakpoints "$target" daemon
intrude trace "$target"
wait_for_text "$recorder" recorder.err "intruder (PID $intruder) is tracing process $target"
code_is_intact "$target" daemon
wait_until reports '.notes | any(test("while a debugger"))'
before=$(completed)
send_away "$intruder"
wait_for_text "$recorder" recorder.err 'the tracer has gone'
has_breakpoints "$target" daemon
wait_until has_timed_more_than "$before"

echo 'one that comes while the thread that writes the file is stuck'
intrude stall "$recorder"
staller=$intruder
intrude trace "$target"
PATIENCE=20 wait_until code_is_intact "$target" daemon
send_away "$staller"
stop_recorder
check_report '.finished and .entries == .completed + .unpaired + .in_flight
  and .probed_time_fraction < 1 and (.notes | length) == 1'

echo 'one that was there first'
perf-microflow record -p "$target" -e serve --budget off 2>first.err &
recorder=$!
wait_for_text "$recorder" first.err 'waiting to attach'
code_is_intact "$target" daemon
send_away "$intruder"
wait_until has_timed_more_than 0
stop_recorder

echo 'with -a, a tracer of any process that has the probes, but of no other'
sleep 300 &
sleeper=$!
intrude trace "$sleeper"
bystander=$intruder
start_recorder -a -x ./daemon -e serve --budget off
wait_until has_timed_more_than 0
intrude trace "$target"
wait_for_text "$recorder" recorder.err "is tracing process $target"
code_is_intact "$target" daemon
send_away "$intruder"
wait_until has_breakpoints "$target" daemon
stop_recorder
send_away "$bystander"
send_away "$sleeper"

echo 'our own tracer, and our own probes, get no note'
record_until '.captured >= 20' -p "$target" -e serve --capture hold --budget off
check_report '.notes == [] and .probed_time_fraction == 1'
compile counted.c
microflow record -e scale --budget off -- ./counted 100 2000 >/dev/null
check_report '.notes == [] and .completed == 100'

echo "somebody else's probes, in a callee and then at our own sites"
start_recorder -p "$target" -e serve --budget off --capture none
perf-microflow record -p "$target" -e parse --budget off -o other.data 2>other.err &
other=$!
wait_until reports '.notes | any(test("else.s probes .*: parse in daemon\\."))'
stop_recorder
microflow report >report.txt
has_text report.txt "Somebody else's probes were in the target's code: parse in daemon"
microflow record -p "$target" -e parse --capture none -d 10ms
check_report '.notes | any(test("parse in daemon"))'
send_away "$other"

begin_work
await_work
has_text target.out 'result 0 '
stop_target

echo 'a uretprobe is given up while the thread that writes the file is stuck'
compile leaves.cpp -fnon-call-exceptions
microflow doctor --json >doctor.json
start_target ./leaves throws-later
start_recorder -p "$target" -e load --budget off
roles=$(sqlite3 -cmd '.timeout 5000' microflow.data 'SELECT role FROM probe_sites')
if is_true doctor.json '.checks[] | select(.name == "uretprobe") | .status == "ok"'; then
  [[ $roles == *hook* ]] || fail "there is no uretprobe among: $roles"
  intrude stall "$recorder"
  begin_work
  wait_for_text "$target" target.out catching
  PATIENCE=20 wait_until code_is_intact "$target" leaves
  begin_work
  await_work
  send_away "$intruder"
fi
stop_recorder
