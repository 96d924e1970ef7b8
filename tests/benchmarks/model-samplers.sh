# shellcheck shell=bash
# The TIP paper's experiment on the core model: each sampler's error by instruction, against the
# attribution of every cycle. All sample in the same cycles, 500 to 1,500 apart.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
# shellcheck source=../model/cases.sh
source "$TESTS/model/cases.sh"
need_privilege
record_kernels
record_redis

while read -r recording function state calls _; do
  "$BUILD/judge-model" samplers "$recording" "$function" "$state" "$calls" >>errors.txt
done < <(case_rows)

# mean_error SAMPLES COLUMN
mean_error() {
  awk -v samples="$1" -v column="$2" '$1 == samples { sum += $column; ++count }
    END { printf "%.2f\n", sum / count }' errors.txt
}

few=10000 many=250000
tip=$(mean_error $many 2)
target "TIP: mean error in % over $(case_rows | wc -l) cases, $many samples each" "$tip" 'x < 2'
column=3
for sampler in next-committing last-committed dispatch-tagged software; do
  target "$sampler: mean error in %" "$(mean_error $many $column)" "x > $tip"
  column=$((column + 1))
done
show 'TIP: the worst case' "$(awk -v n=$many '$1 == n { print $2 }' errors.txt | sort -g | tail -1)"
show "TIP: the mean with $few samples" "$(mean_error $few 2)"
