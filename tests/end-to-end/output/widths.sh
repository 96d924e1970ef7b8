# shellcheck shell=bash disable=SC2016
# No command prints a line that is wider than the terminal, and each starts with its conclusion.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"
need_privilege

# fits ARGUMENTS...: leaves the output in out.txt.
fits() {
  local status=0
  microflow "$@" >out.txt 2>&1 || status=$?
  [[ $status -le 3 && -s out.txt ]] || fail "exit status $status from: $*"
  { echo "\$ perf microflow $*" && cat out.txt; } >>"all-$COLUMNS.txt"
  expect_no_match -nE "^.{$((COLUMNS + 1))}" out.txt
}

with_tails tails.data
compile accounts.cpp -g -DCHANGED
mv accounts changed
compile accounts.cpp -g
compile library_types.cpp -g
record_work ./library_types -e 'take_*' -o types.data
record_work ./accounts -e settle
awk 'BEGIN { for (i = 0; i < 2000; ++i) print 1000 + i * 37 % 100 * 9 }' >a.txt
awk '{ print 2 * $1 }' a.txt >b.txt

for COLUMNS in 80 120; do
  export COLUMNS
  fits -h
  for command in why record watch report replay diff explore explain snippet query export merge \
    list doctor; do
    fits $command -h
  done
  fits doctor
  fits list -x library_types
  fits record --dry-run -e take_nodes -- ./library_types
  fits record -e settle -o again.data -- ./accounts
  fits record -e "$(printf 'long%.0s' {1..40})" -- ./accounts
  fits why -o why.data -- sh -c 'i=0; while [ $i -lt 400000 ]; do i=$((i + 1)); done'
  fits report -i tails.data
  sed -n 2p out.txt | grep -q '^  The median call takes'
  fits report -i tails.data --tails
  fits report -i types.data --calls
  fits report -i types.data --calls --verbose
  fits report -i a.txt
  fits replay -i tails.data --scenario best,recorded-order,adverse -r 2 --verbose
  sed -n '/^serve/{n;p}' out.txt | grep -q '^  The median call takes'
  fits replay -i tails.data --call 3 --scenario best -r 2
  expect_no_match -E '^  production|wrote long-lived|<0 ns' out.txt
  fits replay --binary changed --scenario best -r 3
  fits diff a.txt b.txt --fail-above 5% --verbose
  head -1 out.txt | grep -q '^Gate: fail'
  fits query -i tails.data 'SELECT * FROM calls LIMIT 3'
  fits explain --cache dram -r 2 --wait off
  fits explain --scenario best -r 2 --wait off --binary changed
  fits explore -i tails.data --time 1s
  fits snippet 'imul rax, rax'
  fits merge tails.data microflow.data -o merged.data
  fits export -i tails.data --format microflow --strip memory -o stripped.data
done
