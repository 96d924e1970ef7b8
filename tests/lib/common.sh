# shellcheck shell=bash
# What tests and benchmarks share. Each runs in its own empty directory.
set -Eeuo pipefail
shopt -s inherit_errexit

# Bash ignores the exit status of `<(...)`, and of `$(...)` in a command's arguments. So a subshell
# that fails sends a signal to the script's own shell, which then exits.
trap 'exit 1' USR1
fail_main_shell() { if ((BASHPID != $$)); then kill -USR1 $$; fi; }

on_error() {
  [[ -z ${is_polling:-} ]] || return 0
  echo "failed at line ${BASH_LINENO[-2]}, in $1" >&2
  fail_main_shell
}
trap 'on_error "${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND"' ERR

kill_own_jobs() {
  local job
  for job in $(jobs -p); do kill -KILL "$job" 2>/dev/null || true; done
}
trap kill_own_jobs EXIT

fail() {
  echo "failed at line ${BASH_LINENO[-2]}: $*" >&2
  fail_main_shell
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

# fixture NAME.EXT: prints the path of that file, in whichever folder of tests/fixtures it is.
fixture() {
  local paths=("$TESTS"/fixtures/*/"$1")
  [[ ${#paths[@]} == 1 && -f ${paths[0]} ]] || fail "there is not exactly one fixture named $1"
  echo "${paths[0]}"
}

# compile NAME.EXT [FLAGS...]: builds that fixture as ./NAME. $COMPILER may be clang.
compile() {
  local source=$1 compiler=${COMPILER:-gcc} path
  path=$(fixture "$source")
  shift
  if [[ $source == *.cpp ]]; then
    compiler=${compiler/gcc/g++}
    compiler=${compiler/clang/clang++}
    set -- -std=c++20 "$@"
  fi
  "$compiler" -O2 -Wall -Wextra -Werror -pthread "$path" -o "${source%.*}" "$@"
}

# poll COMMAND...: runs a condition that may not be true yet, so failures inside it are no error.
poll() {
  local is_polling=yes
  "$@"
}

# wait_until COMMAND...
wait_until() {
  local deadline=$((SECONDS + ${PATIENCE:-120}))
  until poll "$@"; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.02
  done
}

# repeat_until ACTION CONDITION...: repeats the action until the condition is true. Use it where
# unlucky scheduling can make one try fail, but a broken product would fail every try.
repeat_until() {
  for _ in {1..20}; do
    "$1"
    if poll "${@:2}"; then return; fi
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

# reports FILTER: whether microflow.data has functions, and the filter is true so far of each.
reports() { microflow report --json | is_true - ".functions | length > 0 and all($1)"; }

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

# code_is_intact PID PROGRAM, has_breakpoints PID PROGRAM: whether the first page of the process's
# code is the same as in the file, or differs. Both are false if the page cannot be read.
code_is_intact() { compare_code 0 "$@"; }
has_breakpoints() { compare_code 1 "$@"; }
compare_code() {
  local mapping range offset status=0
  mapping=$(grep -m 1 "r-xp.*/$3" "/proc/$2/maps") || return
  read -r range _ offset _ <<<"$mapping"
  dd if="/proc/$2/mem" of=code.page bs=4096 skip=$((0x${range%-*} / 4096)) count=1 status=none &&
    [[ -s code.page ]] || return
  cmp -s -n 4096 code.page "$3" 0 "0x$offset" || status=$?
  ((status == $1))
}

# is_true FILE FILTER [JQ OPTIONS...]: whether the file holds exactly one JSON document, the filter
# gives at least one result, and every result is true. Plain `jq -e` accepts an empty file, and
# looks only at the last result.
is_true() {
  jq -en "${@:3}" "[inputs] | length == 1 and ([.[0] | ($2)] | length > 0 and all)" "$1" >/dev/null
}

# check FILE FILTER [JQ OPTIONS...]: the jq filter must be true of the JSON in FILE.
check() { is_true "$@" || fail "not true of $1: $2"$'\n'"$(jq -c . "$1" | cut -c 1-5000)"; }

# Each takes FILTER [OPTIONS...]. The first two check the only function in microflow.data, and the
# third checks its list of calls.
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

# has_text FILE PATTERN: the pattern must match, with each run of white space read as one space.
has_text() {
  tr -s ' \t\n' ' ' <"$1" | grep -E -- "$2" >/dev/null || fail "no '$2' in: $(cat "$1")"
}

# expect_no_match GREP_ARGUMENTS...: grep must find nothing. An unreadable file is a failure too.
expect_no_match() {
  local status=0
  grep "$@" >&2 || status=$?
  ((status == 1)) || fail "exit status $status and not 1 from: grep $*"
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
