# shellcheck shell=bash
# A held thread always resumes, whatever happens to our processes, and a hold that fails says why.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile daemon.c
end_target() {
  begin_work
  await_work
  has_text target.out 'result 0 '
  stop_target
}
descendants() {
  local child
  for child in $(pgrep --parent "$1" || true); do
    echo "$child"
    descendants "$child"
  done
}
tracer_of_target() { awk '$1 == "TracerPid:" { print $2 }' "/proc/$target/status"; }
is_traced() { (($(tracer_of_target) != 0)); }
is_free() { ! is_traced; }
has_captured_more_than() { reports ".captured > $1"; }

# survives PAUSE RESUME: calls PAUSE and then RESUME, again and again until PAUSE lands during a
# hold. The target must be released each time, and capturing must go on afterwards.
survives() {
  local caught=false before
  for _ in {1..50}; do
    wait_until is_traced
    "$1"
    if is_traced; then caught=true; fi
    PATIENCE=10 wait_until is_free
    "$2"
    if $caught; then break; fi
  done
  $caught || fail "$1 never came during a hold"
  before=$(microflow report --json | jq '.functions[0].captured')
  wait_until has_captured_more_than $((before + 5))
}
stop_all() {
  # The tracer's processes have a process group of their own.
  kill -STOP -- "-$tracer" "$recorder"
}
# The recorder has to wake the tracer itself.
continue_all_but_tracer() {
  kill -CONT "$recorder"
}
freeze() { echo 1 >"$cgroup/cgroup.freeze"; }
thaw() { echo 0 >"$cgroup/cgroup.freeze"; }

# The daemon makes few calls, so the tracer spends much of the time attached and waiting for one.
start_target ./daemon
begin_work
start_recorder -p "$target" -e serve --capture hold --budget off --max-pause 500ms
tracer=$(pgrep --parent "$recorder" microflow-hold)
survives stop_all continue_all_but_tracer
mount=$(findmnt -n -t cgroup2 -o TARGET | head -n 1) || true
cgroup=$mount$(sed -n 's/^0:://p' /proc/self/cgroup)/microflow-test-$$
if [[ -n $mount ]] && mkdir "$cgroup" 2>/dev/null; then
  trap 'kill_own_jobs; thaw; wait; wait_until rmdir "$cgroup"' EXIT
  for pid in "$recorder" $(descendants "$recorder"); do
    echo "$pid" >"$cgroup/cgroup.procs" || true
  done
  survives freeze thaw
else
  echo 'the freezer is not tested, since no cgroup can be made here'
fi
stop_recorder
check_report '.finished and .verified > 0'
end_target

# hold_daemon MODE: the recorder may fail, since it refuses at once if it happens to look while
# signals are blocked.
hold_daemon() {
  start_target ./daemon "$1"
  begin_work
  rm -f microflow.data
  perf-microflow record -p "$target" -e serve --capture hold --budget off -d 1.5s \
    2>recorder.err || true
  end_target
}
hold_deaf() { hold_daemon deaf; }
repeat_until hold_deaf grep -q 'No call was held: ' recorder.err
check_report '.captured == 0 and (.notes | any(test("blocks (other )?signals while it makes")))'

hold_daemon ticking
check_report '.captured > 0 or (.notes | any(test("got a signal of its own")))'

echo 'a thread that blocks every signal during its calls is held all the same'
start_target ./daemon masked
begin_work
PATIENCE=30 record_until '.verified >= 20' -p "$target" -e serve --capture hold --budget off \
  --max-pause 500ms
end_target

compile counted.c
record_work './counted 1' -e scale --capture hold
check_report '.completed == 1 and .captured == 0 and (.notes | any(test("No call was held: .")))'
