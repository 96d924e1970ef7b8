# shellcheck shell=bash
# A command that is interrupted leaves no file behind, since it could hold process memory.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile counted.c
compile no_tmpfile.c
record_work './counted 100' -e scale
mkdir out
export TMPDIR=$PWD/out SQLITE_TMPDIR=$PWD/out

is_writing() {
  local fd
  fd=$(find "/proc/$1/fd" -lname "$PWD/out/*" -print -quit 2>/dev/null)
  [[ -n $fd && -s $fd ]]
}
check_nothing_left() { [[ -z $(ls -A out) ]] || fail "$1 left $(ls -A out)"; }

# interrupt SIGNAL COMMAND...: once it has begun to fill a file in out/.
interrupt() {
  local status=0
  env --default-signal "${@:2}" >/dev/null &
  wait_until is_writing $!
  kill "-$1" $!
  wait $! || status=$?
  ((status == 128 + $(kill -l "$1"))) || fail "exit status $status after SIG$1"
  check_nothing_left "SIG$1 to ${*:2}"
}

replay=(perf-microflow replay -r 1000 -o out/copy.data)
for signal in INT TERM HUP KILL; do interrupt $signal "${replay[@]}"; done
for signal in INT TERM HUP; do interrupt $signal ./no_tmpfile "${replay[@]}"; done

# These are too quick to interrupt by hand, but a limit on file size stops them in mid-write.
for wrapper in env ./no_tmpfile; do
  for command in 'merge microflow.data -o' 'export --format microflow -o' 'export --format csv -o' \
    'report --html'; do
    read -ra words <<<"$command"
    status=0
    prlimit --fsize=1024 --core=0 $wrapper perf-microflow "${words[@]}" out/file 2>&1 |
      cat >message.txt || status=$?
    ((status == 2)) || fail "exit status $status from $command"
    has_text message.txt 'Files are limited to 1.02 kB'
    check_nothing_left "$command"
    $wrapper perf-microflow "${words[@]}" out/file >/dev/null
    [[ $(ls -A out) == file && -s out/file ]]
    rm out/file
  done
done

./no_tmpfile perf-microflow record -e scale --budget off -o out/new.data -- ./counted >/dev/null
check_report '.completed == 100' -i out/new.data
[[ $(ls -A out) == new.data ]]
