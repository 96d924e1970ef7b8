# shellcheck shell=bash
# CPU time from a trace to its attribution and critical path, beside llvm-mca on the same trace.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../model/cases.sh
source "$TESTS/model/cases.sh"
need_privilege
record_kernels

TIMEFORMAT='%3U + %3S'
while read -r kernel _ fixture; do
  write_assembly "$fixture.data" "$kernel" 1
  mca_seconds=$(calculate "$({ time run_mca >/dev/null; } 2>&1)")
  echo "$("$BUILD/judge-model" speed "$fixture.data" "$kernel" best 1) $mca_seconds" >>times.txt
done < <(kernel_rows)
target "kernels, of $(wc -l <times.txt), on which llvm-mca is faster" \
  "$(awk '$4 <= $3' times.txt | wc -l)" 'x == 0'
show 'times faster than llvm-mca, the median' "$(awk '{ print $4 / $3 }' times.txt | median)"
target 'million instructions a second over all kernels, with start-up' \
  "$(awk '{ steps += $1; seconds += $3 } END { print steps / seconds / 1e6 }' times.txt)" 'x >= 1'

/usr/bin/time -f %M -o kilobytes.txt \
  "$BUILD/judge-model" speed kernels.data long_call best 1 >long.txt
read -r instructions extent seconds <long.txt
target "a longer call: instructions modelled, after it was $extent" "$instructions" 'x == 1e7'
target 'a longer call: million instructions a second' \
  "$(calculate "$instructions / $seconds / 1e6")" 'x >= 1'
target 'peak memory with the trace, GB' "$(calculate "$(cat kilobytes.txt) * 1024 / 1e9")" 'x < 2'
