# shellcheck shell=bash
# An exception passes through a probed function unharmed, and that call counts as abandoned.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

for COMPILER in gcc clang; do
  compile exceptions.cpp
  ./exceptions >unprobed.out

  record_work ./exceptions -e passes_through -e catches
  cmp target.out unprobed.out
  check_report '.completed == 900 and .abandoned == 100 and .unpaired == 0' -e passes_through
  check_report '.completed == 1000 and .abandoned == 0 and .unpaired == 0' -e catches
  check_calls 'all(.return == .args.arg0 + 1)' -e passes_through
done
