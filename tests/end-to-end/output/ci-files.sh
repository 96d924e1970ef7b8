# shellcheck shell=bash
# A gate's Markdown summary, and its file for Bencher.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"

# table FACTOR: the function's name holds markup, which must stay text.
table() {
  echo function,latency_us
  awk -v factor="$1" 'BEGIN {
    for (i = 0; i < 2000; ++i) print "a|<b>*," factor * (100 + i * 37 % 100) + 0.5 }'
}
table 1 >a.csv
table 2 >b.csv

for _ in first again; do
  status=0
  microflow diff a.csv b.csv --fail-above p50=5% --markdown summary.md --bencher bencher.json \
    >diff.txt || status=$?
  ((status == 1))
done
has_text summary.md '## Latency gate: fail'
grep -qF '### a\|\<b\>\*: slower' summary.md
has_text summary.md '\| p50 \| 150 µs \| (298|299|300) µs \|'
check bencher.json '.["a|<b>* p50"] | (.latency.value / 299e3 - 1 | fabs) < 0.01
  and (.["latency-ratio"] | .lower_value <= .value and .value <= .upper_value and .value > 1.9)'

cp a.csv kept.csv
expect_error 'would replace a.csv' microflow diff a.csv b.csv --markdown a.csv
expect_error 'would replace summary.md' microflow diff a.csv b.csv --bencher summary.md
echo '{"latency": {"p50": 3}}' >own.json
expect_error 'would replace own.json' microflow diff a.csv b.csv --bencher own.json
expect_error 'are for --binary' microflow replay --markdown other.md
cmp a.csv kept.csv
