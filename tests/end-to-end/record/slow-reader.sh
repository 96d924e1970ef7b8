# shellcheck shell=bash
# A reader that keeps the recording locked neither ends it nor makes it lose calls.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

lock_recording() {
  rm -f reader.in reader.out
  mkfifo reader.in
  sqlite3 -cmd '.timeout 60000' microflow.data <reader.in >reader.out &
  reader=$!
  exec {reader_input}>reader.in
  echo "BEGIN; SELECT 'locked' FROM runs;" >&"$reader_input"
  wait_for_text "$reader" reader.out locked
}
unlock_recording() {
  echo .quit >&"$reader_input"
  exec {reader_input}>&-
  wait "$reader"
}

compile counted.c
# Past 256 calls, how many are sampled would depend on the speed of the machine.
start_target ./counted 250 2000
start_recorder -p "$target" -e scale --budget off
lock_recording
begin_work
await_work
wait_for_text "$recorder" recorder.err 'recording goes on in memory'
kill -TERM "$recorder"
wait_for_text "$recorder" recorder.err 'waiting for another process'
code_is_intact "$target" counted
# This is longer than any other wait for a lock in the product, so the recorder must not be using
# one of those limits.
sleep 7
unlock_recording
wait "$recorder"
check_report '.finished and .completed == 250 and .verified == 250'

# A second signal ends the wait, and leaves what had been saved.
start_recorder -p "$target" -e scale
lock_recording
kill -TERM "$recorder"
wait_for_text "$recorder" recorder.err 'waiting for another process'
kill -TERM "$recorder"
status=0
wait "$recorder" || status=$?
((status == 2))
has_text recorder.err 'locked by another process'
unlock_recording
check_report '.finished == false'
[[ ! -e microflow.data-journal ]]
stop_target
