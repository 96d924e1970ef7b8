# shellcheck shell=bash
# How often `diff` is right about simulated latencies, out of 1,000 seeded trials each.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"

"$BUILD/simulate-diffs" >figures.tsv
while IFS=$'\t' read -r label value condition; do
  if [[ -n $condition ]]; then
    target "$label" "$value" "$condition"
  else
    show "$label" "$value"
  fi
done <figures.tsv
