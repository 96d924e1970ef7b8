# shellcheck shell=bash
# Whatever signal the recorder gets, the target keeps running and the recording can be opened.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile endings.c

rounds() { awk '/round/ { ++count } END { print count + 0 }' target.out; }
has_more_rounds_than() { (($(rounds) > $1)); }
check_target_runs() {
  wait_until has_more_rounds_than "$(rounds)"
  wait_until grep -q '^TracerPid:.0' "/proc/$target/status"
  expect_no_match '^State:.*[tT]' "/proc/$target"/task/*/status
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

# perf dies on a signal without passing it on, and the recorder must still finish its file.
rm recorder.err # it says "attached" already
perf microflow record -p "$target" -e step --budget off 2>recorder.err &
perf_pid=$!
wait_for_text "$perf_pid" recorder.err attached
has_breakpoints "$target" endings
kill -TERM "$perf_pid"
wait_until grep -q Wrote recorder.err
check_report '.finished'

begin_work
await_work
has_text target.out 'result 0 '
