# shellcheck shell=bash
# Half of 100,000 calls leave by longjmp, and exactly those count as abandoned.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile longjmp.c
./longjmp >unprobed.out
record_work ./longjmp -e leaves_when_odd
cmp target.out unprobed.out
check_report '.completed == 50000 and .abandoned == 50000 and .unpaired == 0 and .in_flight == 0'
check_calls 'all(.return % 2 == 0)'
