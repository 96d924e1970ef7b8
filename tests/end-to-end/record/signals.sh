# shellcheck shell=bash
# H6: whatever happens to the recorder, the target runs on and the file opens.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
need_privilege

compile endings.c

rounds() { grep -c round target.out; }
has_more_rounds_than() { (($(rounds) > $1)); }
check_target_runs() {
  wait_until has_more_rounds_than "$(rounds)"
  wait_until grep -q '^TracerPid:.0' "/proc/$target/status"
  if grep -q '^State:.*[tT]' "/proc/$target"/task/*/status; then fail 'a thread is stopped'; fi
}
has_state() { grep -q "^State:.$2" "/proc/$1/status"; }

start_target ./endings spin
begin_work

for capture in none args live hold; do
  for signal in INT TERM HUP KILL TSTP; do
    echo "sending SIG$signal with --capture $capture"
    # Job control gives it a process group of its own, where SIGINT and SIGTSTP work. Left on, it
    # would make bash break out of these loops when the recorder stops.
    set -m
    start_recorder -p "$target" -e step --capture $capture --budget 50% --max-pause 1s
    set +m
    wait_until reports ".completed > 0 and (.captured > 0 or \"$capture\" == \"none\")"
    kill -$signal "$recorder"
    if [[ $signal == TSTP ]]; then
      wait_until has_state "$recorder" T
      check_target_runs
      code_is_intact "$target" endings
      kill -CONT "$recorder"
      wait_until has_state "$recorder" '[RS]'
      kill -TERM "$recorder"
    fi
    if [[ $signal == KILL ]]; then
      wait "$recorder" || true
      check_report '.completed > 0 and (.finished | not)'
      if [[ $capture == live || $capture == hold ]]; then
        check_replay '.verified == .captured' -r 1
      fi
    else
      wait_until reports .finished
      wait_until grep -q Wrote recorder.err
      check_report '.completed > 0 and .entries == .completed + .unpaired + .in_flight'
    fi
    check_target_runs
    wait_until code_is_intact "$target" endings
  done
done

# perf passes no signal on; it just dies.
perf microflow record -p "$target" -e step --budget off 2>recorder.err &
perf_pid=$!
wait_for_text "$perf_pid" recorder.err attached
if code_is_intact "$target" endings; then fail 'the check for breakpoints cannot see them'; fi
kill -TERM "$perf_pid"
wait_until grep -q Wrote recorder.err
check_report '.finished'

begin_work
await_work
has_text target.out 'result 0 '
