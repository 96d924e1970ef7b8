# shellcheck shell=bash
# What tests and benchmarks share. Each runs in its own empty directory.
set -Eeuo pipefail
trap 'echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR

kill_own_jobs() {
  local job
  for job in $(jobs -p); do kill -KILL "$job" 2>/dev/null || true; done
}
trap kill_own_jobs EXIT

fail() {
  echo "failed at line ${BASH_LINENO[-2]}: $*" >&2
  exit 1
}

skip() {
  echo "$*"
  exit 77
}

need_privilege() {
  local output
  output=$(perf-microflow record -e '?' -o /nonexistent/probe -- true 2>&1) || true
  if [[ $output == *'not permitted'* ]]; then skip "${output%%$'\n'*}"; fi
}

microflow() { perf microflow "$@"; }

as_nobody() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }

# compile NAME.EXT [FLAGS...]: builds tests/fixtures/NAME.EXT as ./NAME. $COMPILER may be clang.
compile() {
  local source=$1 compiler=${COMPILER:-gcc}
  shift
  if [[ $source == *.cpp ]]; then
    compiler=${compiler/gcc/g++}
    compiler=${compiler/clang/clang++}
    set -- -std=c++20 "$@"
  fi
  "$compiler" -O2 -Wall -Wextra -Werror -pthread "$TESTS/fixtures/$source" -o "${source%.*}" "$@"
}

# wait_until COMMAND...
wait_until() {
  local deadline=$((SECONDS + ${PATIENCE:-120}))
  until "$@"; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.02
  done
}

# repeat_until ACTION COMMAND...: for evidence that an unlucky schedule can spoil, but that a broken
# product would never give.
repeat_until() {
  for _ in {1..20}; do
    "$1"
    if "${@:2}"; then return; fi
  done
  fail "never true after $1: ${*:2}"
}

# wait_for_text PID FILE TEXT
wait_for_text() {
  wait_until has_text_or_ended "$@"
  grep -q -- "$3" "$2" || fail "process $1 ended without printing '$3': $(cat "$2")"
}
has_text_or_ended() { grep -qs -- "$3" "$2" || ! kill -0 "$1" 2>/dev/null; }

# A fixture prints "ready", works when it reads a line, prints "done", and exits at end of input.
start_target() {
  rm -f target.in target.out
  mkfifo target.in
  "$@" <target.in >target.out &
  target=$!
  exec {target_input}>target.in
  wait_for_text "$target" target.out ready
}
begin_work() { echo >&"$target_input"; }
await_work() { wait_for_text "$target" target.out 'done'; }
stop_target() {
  exec {target_input}>&-
  wait "$target"
}

start_recorder() {
  rm -f recorder.err
  (
    if [[ -n ${target_input:-} ]]; then exec {target_input}>&-; fi
    exec perf-microflow record "$@" 2>recorder.err
  ) &
  recorder=$!
  wait_for_text "$recorder" recorder.err attached
}
stop_recorder() {
  kill -TERM "$recorder"
  wait "$recorder" || fail "the recorder failed: $(cat recorder.err)"
}

# reports FILTER: whether it is true so far of every function in microflow.data.
reports() { microflow report --json | jq -e ".functions | all($1)" >/dev/null; }

# record_until FILTER OPTIONS...
record_until() {
  start_recorder "${@:2}"
  wait_until reports "$1"
  stop_recorder
}

# record_work 'FIXTURE ARGUMENTS' OPTIONS...: records every call of all of a fixture's work.
record_work() {
  local command
  read -ra command <<<"$1"
  shift
  start_target "${command[@]}"
  start_recorder -p "$target" --budget off "$@"
  begin_work
  await_work
  stop_recorder
  stop_target
}

is_stopped() { ! grep -qs '^State:.[^T]' "/proc/$1"/task/*/status; }

# Runs all of the target's work before the recorder can read any of it, then ends both.
work_while_recorder_is_stopped() {
  kill -STOP "$recorder"
  wait_until is_stopped "$recorder"
  begin_work
  await_work
  kill -CONT "$recorder"
  stop_recorder
  stop_target
}

# code_is_intact PID PROGRAM: the first page of its code has no breakpoints.
code_is_intact() {
  local range offset
  read -r range _ offset _ < <(grep "r-xp.*/$2" "/proc/$1/maps")
  dd if="/proc/$1/mem" bs=4096 skip=$((0x${range%-*} / 4096)) count=1 status=none |
    cmp -s -n 4096 - "$2" 0 "0x$offset"
}

# check FILE FILTER: the jq filter must be true of the JSON in FILE.
check() {
  jq -e "$2" "$1" >/dev/null || fail "not true: $2"$'\n'"$(jq -c . "$1" | cut -c 1-5000)"
}

# These three check the one function, or the list of calls, of microflow.data.
check_report() {
  microflow report --json "${@:2}" >report.json
  check report.json ".functions | length == 1 and (.[0] | $1)"
}
check_replay() {
  microflow replay --json "${@:2}" >replay.json
  check replay.json ".functions | length == 1 and (.[0] | $1)"
}
check_calls() {
  microflow report --calls --json "${@:2}" >calls.json
  check calls.json ".calls | length > 0 and ($1)"
}

# has_text FILE PATTERN, across line breaks
has_text() {
  tr -s ' \t\n' ' ' <"$1" | grep -E -- "$2" >/dev/null || fail "no '$2' in: $(cat "$1")"
}

# expect_error PATTERN COMMAND...: exit status 2, the pattern on stderr, nothing on stdout.
expect_error() {
  local pattern=$1 status=0
  shift
  "$@" >error.out 2>error.err || status=$?
  ((status == 2)) || fail "exit status $status and not 2 from: $*"$'\n'"$(cat error.err)"
  [[ ! -s error.out ]] || fail "output on stdout from: $*"
  has_text error.err "$pattern"
}
