# shellcheck shell=bash
# An empty, truncated, foreign or damaged file gets an error that names the cause.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"
need_privilege

compile counted.c
record_work './counted 100' -e scale
mv microflow.data good.data

# unreadable PATTERN [FILE]
unreadable() {
  for command in report replay; do expect_error "$1" microflow $command -i "${2:-bad.data}"; done
}
# unreadable_after SQL PATTERN
unreadable_after() {
  edited_copy good.data bad.data "$1"
  unreadable "$2"
}
# unreplayable_after SQL PATTERN: for damage to the memory and code, which only `replay` reads.
unreplayable_after() {
  edited_copy good.data bad.data "$1"
  expect_error "$2" microflow replay -i bad.data
}

unreadable 'cannot open absent: No such file' absent
mkdir folder
expect_error 'is a folder.*give one of its recordings' microflow replay -i folder
expect_error 'there is no recording in' microflow report -i folder
mkfifo pipe
unreadable 'not a regular file' pipe
: >bad.data
unreadable 'is empty'
echo 'latency,1,2,3' >bad.data
unreadable 'is not a recording'
echo PERFILE2 >bad.data
unreadable 'is from .perf record'
sqlite3 foreign.data 'CREATE TABLE t (x)'
unreadable "another program's SQLite" foreign.data
for size in 10 99 100 20000 $(($(stat -c %s good.data) - 1)); do
  head -c "$size" good.data >bad.data
  unreadable 'is truncated'
done
unreadable_after 'PRAGMA user_version = 99' 'format version 99.*newer release'
unreadable_after 'DROP TABLE calls' 'damaged: no such table: calls'
unreadable_after "UPDATE calls SET registers = X'00'" "damaged: a value of 'registers'"
unreadable_after "UPDATE calls SET status = 'fine'" "damaged: 'fine' is not a status"
unreadable_after "UPDATE histograms SET buckets = X'ff'" 'damaged: a histogram'
unreplayable_after 'UPDATE pages SET hash = 1' 'damaged: page'
unreplayable_after 'UPDATE pages SET base = id' 'damaged: page'
unreplayable_after 'DELETE FROM object_chunks' 'damaged: its copy of'

expect_error 'cannot write the output' bash -c 'perf microflow report -i good.data >/dev/full'
