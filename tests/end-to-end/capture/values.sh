# shellcheck shell=bash disable=SC2016 # jq's variables
# Arguments and results are what the program itself logs, with each compiler and library, optimised
# or not. One that the optimiser has dropped is unknown.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

# expect_logged PROGRAM PATTERN FIELDS
expect_logged() {
  record_work "./$1" -e "$2" --capture args "${@:4}"
  microflow report --calls --json >calls.json
  grep '^{' target.out | jq -sS 'sort_by(.function)' >logged.json
  jq -S "[.calls[] | .function |= sub(\".*::\"; \"\") | select(.function | test(\"^take_\")) | $3]
    | sort_by(.function)" calls.json >shown.json
  check logged.json 'length >= 4'
  diff logged.json shown.json || fail "$1 is not shown as it logs itself"
}

for build in 'gcc -O0' 'gcc -O2' 'clang -O2' 'clang -O'{0,2}' -stdlib=libc++'; do
  echo "$build"
  read -ra words <<<"$build"
  COMPILER=${words[0]} compile library_types.cpp -g "${words[@]:1}"
  expect_logged library_types 'take_*' '{function, args}' -e count_deque
  check calls.json '.calls[] | select(.function == "count_deque").incomplete.numbers.length == 299'
done

for level in 0 3; do
  echo "rustc -O$level"
  rustc -g -C opt-level=$level --edition 2021 "$(fixture rust_values.rs)"
  expect_logged rust_values 'rust_values::take_*' '{function, args, return}'
done

for compiler in gcc clang; do
  COMPILER=$compiler compile dropped.c -g
  record_work ./dropped -e 'price*' -e 'bump*' -e split_wide -e one_half -e on_x87 --capture args
  microflow report --calls --json >calls.json
  check calls.json 'def is(value): . == null or . == value; .calls | length == 5 and all(
    (.args.unused | is(11)) and (.args.quantity | is(22)) and (.args.wide | is(22))
    and (.args.last | is(33)) and (.args.both.unused | is(33))
    and (.args.by == null or (.return | is(11007))))'
  check calls.json '.calls | any(.args.unit == 33 and .return == 781)'
done
