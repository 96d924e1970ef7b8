# shellcheck shell=bash disable=SC2016
# The pages of a diff and of imported data.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/browser.sh
source "$TESTS/lib/browser.sh"

# latencies SEED SCALE: 2,000 of them, from SCALE to twice that.
latencies() {
  awk -v seed="$1" -v scale="$2" 'BEGIN {
    srand(seed)
    for (i = 0; i < 2000; i++) print int(scale * (1 + rand()))
  }'
}

# Markup in the names of files and of functions stays text.
hostile='<img src=x onerror=f()><script>console.log(1)'
named() { sed "s/^/$1,/"; }
{
  echo function,latency_ns
  latencies 1 1000 | named "$hostile"
  latencies 2 1000 | named steady
} >a.csv
{
  echo function,latency_ns
  latencies 3 1500 | named "$hostile"
  latencies 4 1000 | named steady
} >b.csv
mv b.csv "$hostile"
status=0
microflow diff a.csv "$hostile" --fail-above 20% --html page.html --json >diff.json || status=$?
((status == 1))
inspect page.html
check_page ".titles[1] == \"$hostile\" and (.text | contains(\"B: $hostile\"))"
# An unchanged function is not shown as changed, and the page does not claim that one run a side
# compares two builds.
check_page '.verdicts == ["Gate: fail", "B is slower", "B is the same as A"]
  and (.text | test("these two runs, not the builds"))'
check_page '[.charts[].kind] == (["ratios", "ecdf", "percentiles"] | . + .)'
# 2,000 values are too few for p99.9. Each ratio that is drawn is the one in diff's JSON.
check_page '.charts[0].data.rows | map(.name) == ["p50", "p90", "p99"] and all(
  $json.comparisons[0].quantiles[.name] as $own
  | (.ratio - $own.ratio | fabs) < 0.001 and .low <= $own.ci[0] and .high >= $own.ci[1])' diff.json
check_page '.charts[2] | .bands == 2 and all(.data.series[].points[]; .fraction < 0.999)'
expect_error 'would replace a.csv' microflow diff a.csv "$hostile" --html a.csv

# A histogram with wide buckets gives only a range, and means of batches give no chart.
printf '%s\n' '@ns:' '[1K, 2K)  700 |@@@@@@@|' '[2K, 4K)  300 |@@@    |' >buckets.txt
microflow report -i buckets.txt --html page.html >/dev/null
inspect page.html
check_page '.tiles.p50[0] == "1.02 µs to 2.05 µs" and .tiles["p99.9"][0] == "-"'
check_page '.charts[0].data.series[0].points | map(select(.fraction < 0.6)) | all(.low <= 1024)'
jq -n '{context: {}, benchmarks: [range(9) | {name: "f", run_type: "iteration", iterations: 1000,
  real_time: (20 + .), cpu_time: 20, time_unit: "ns"}]}' >means.json
microflow report -i means.json --html page.html >/dev/null
inspect page.html
check_page '.charts == [] and .tiles.p50[0] == "24 ns" and (.tiles.p99[1] | test("no tail"))'
