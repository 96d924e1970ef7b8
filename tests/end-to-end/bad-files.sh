# shellcheck shell=bash
# H36: files that are not whole recordings.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
need_privilege

compile counted.c
record_work './counted 100' -e scale
mv microflow.data good.data

unreadable() {
  for command in report replay; do expect_error "$1" microflow $command -i "${2:-bad.data}"; done
}
edited() { cp good.data bad.data && sqlite3 bad.data "$1"; }

unreadable 'cannot open absent: No such file' absent
unreadable 'not a regular file' .
mkfifo pipe && unreadable 'not a regular file' pipe
: >bad.data && unreadable 'is empty'
echo 'latency,1,2,3' >bad.data && unreadable 'is not a recording'
echo PERFILE2 >bad.data && unreadable 'is from .perf record'
rm bad.data && sqlite3 bad.data 'CREATE TABLE t (x)' && unreadable "another program's SQLite"
for size in 10 99 100 20000 $(($(stat -c %s good.data) - 1)); do
  head -c "$size" good.data >bad.data && unreadable 'is truncated'
done
edited 'PRAGMA user_version = 99' && unreadable 'format version 99.*newer release'
edited 'DROP TABLE calls' && unreadable 'damaged: no such table: calls'
edited "UPDATE calls SET registers = X'00'" && unreadable "damaged: a value of 'registers'"
edited "UPDATE calls SET status = 'fine'" && unreadable "damaged: 'fine' is not a status"
edited "UPDATE histograms SET buckets = X'ff'" && unreadable 'damaged: a histogram'
edited 'UPDATE pages SET hash = 1' && expect_error 'damaged: page' microflow replay -i bad.data
edited 'UPDATE pages SET base = id' && expect_error 'damaged: page' microflow replay -i bad.data
edited 'DELETE FROM object_chunks' &&
  expect_error 'damaged: its copy of' microflow replay -i bad.data

expect_error 'cannot write the output' bash -c 'perf microflow report -i good.data >/dev/full'
