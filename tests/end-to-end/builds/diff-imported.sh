# shellcheck shell=bash
# `diff` and `report` read other tools' files, and a gate's result sets the exit status.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"

check_diff() {
  microflow diff --json "${@:2}" >diff.json 2>diff.err
  check diff.json "$1"
}
# expect_gate STATUS RESULT OPTIONS...
expect_gate() {
  local status=0
  microflow diff --json "${@:3}" >gate.json 2>/dev/null || status=$?
  ((status == $1)) || fail "exit status $status and not $1: $(jq -c .gate gate.json)"
  check gate.json ".gate.result == \"$2\" and (.gate.reason | length > 0)"
}
# latencies COUNT FACTOR: prints the numbers 1000 to 1999 in a mixed order, times the factor.
latencies() {
  awk -v n="$1" -v f="$2" 'BEGIN { for (i = 0; i < n; ++i) print (1000 + i * 377 % 1000) * f }'
}

latencies 4000 1 >a.txt
latencies 4000 1.1 >b.txt
check_diff '.schema_version == 1 and (.a.notes[0] | test("taken as nanoseconds"))
  and (.comparisons[0] | .verdict == "slower" and .a.values == "per-call" and (.quantiles.p50
    | .a_ns == 1499 and .b_ns == 1648.9 and .ci[0] > 1.07 and .ci[0] < 1.1 and .ci[1] > 1.1))' \
  a.txt b.txt
check_diff '.comparisons[0] | .verdict == "same" and (.quantiles | keys) == ["p75"]
  and .quantiles.p75.a_ns == 1749000' a.txt <(cat a.txt) --unit us --quantile p75
check_diff '.comparisons[0].verdict == "same"' a.txt b.txt --min-effect 20%
check_diff '.comparisons[0].warnings[0] | test("A cannot be cut")' <(sort -n a.txt) b.txt

expect_gate 0 pass a.txt b.txt --fail-above 20%
expect_gate 1 fail a.txt b.txt --fail-above 5%
expect_gate 0 pass a.txt b.txt --fail-above 5% --min-delta 0.3us
expect_gate 1 fail a.txt b.txt --fail-above p50=20%,p75=5%
expect_gate 3 undecided a.txt b.txt --fail-above 10%
expect_gate 0 undecided a.txt b.txt --fail-above 10% --inconclusive pass
expect_gate 1 undecided a.txt b.txt --fail-above 10% --inconclusive fail
expect_gate 3 undecided a.txt b.txt --fail-above p99.99=50%
expect_gate 3 undecided a.txt <(latencies 100 1) --fail-above 50%

expect_error 'give two inputs' microflow diff a.txt
expect_error 'cannot open absent' microflow diff a.txt absent
expect_error "--fail-above: '5' is not a rise" microflow diff a.txt b.txt --fail-above 5
expect_error 'with its unit' microflow diff a.txt b.txt --min-delta 20
expect_error 'is for --fail-above' microflow diff a.txt b.txt --inconclusive pass
expect_error 'a.txt' microflow diff a.txt b.txt --html a.txt
truncate -s 5G huge.txt
expect_error 'over the limit of 4.00 GB' microflow diff a.txt huge.txt

hyperfine --shell none --runs 6 --export-json commands.json true 'sleep 0.01' &>/dev/null
check_diff ".a.kind == \"hyperfine\" and (.comparisons[0] | .name == \"true vs sleep 0.01\"
  and .describes == \"builds\" and .quantiles.p90.a_ns == null and .tests.mann_whitney != null
  and (.quantiles.p50.b_ns / 1e9 - $(jq '.results[1].median' commands.json) | fabs) < 1e-12)" \
  commands.json:true commands.json:2
expect_error "has no '3'; it has 'true', 'sleep 0.01'" microflow diff commands.json:{1,3}

compile benchmarked.cpp -lbenchmark_main -lbenchmark
run_benchmarks() { ./benchmarked --benchmark_{min_time=0.001,format=json} "$@" 2>/dev/null; }
run_benchmarks --benchmark_repetitions=4 >both.json
run_benchmarks --benchmark_repetitions=4 --benchmark_filter=/8 >one.json
run_benchmarks >once.json
median=$(jq '.benchmarks[] | select(.name == "sum/8_median") | .real_time' both.json)
check_diff "[.comparisons[].name] == [\"sum/8\", \"sum/64\"] and (.comparisons[0]
  | .a.values == \"batch-means\" and .a.count == 4 and .verdict == \"inconclusive\"
  and (.quantiles.p50 | .ci == null and (.a_ns - $median | fabs) < 1e-9))" both.json once.json
expect_gate 3 undecided both.json one.json --fail-above 100000%
check gate.json '.gate.reason | test("only A has sum/64")'

check_report '.values == "per-call" and .completed == 4000 and .mean_ns == 1499500 and .lost == null
  and .latency_ns.min == 1000000 and .latency_ns.p90 == 1899000' -i a.txt --unit us
check_report '.completed == 4 and .latency_ns.max == null and .latency_ns.p90 == null' \
  -i both.json -e sum/64
printf '@ns:\n[1K, 2K) 90 |@@|\n[2K, ...) 10 |@|\n' >histogram.txt
check_report '.values == "buckets" and .bucket_ns.p50 == [1024, 2047] and .latency_ns.max == null' \
  -i histogram.txt
microflow report -i histogram.txt --html histogram.html >report.txt
for file in report.txt histogram.html; do has_text $file '1.02 µs to 2.05 µs'; done
expect_error 'is not a recording' microflow report -i a.txt --calls

# Markup and escape codes in a name stay text, in the terminal and in HTML.
name=$'<script>alert(1)</script>\e[31m'
{
  echo 'function,latency'
  sed "s|^|$name,|" a.txt
  echo "$name,"
} >hostile.csv
microflow diff hostile.csv hostile.csv --fail-above 0% --html page.html >out.txt 2>&1 || (($? == 3))
microflow diff hostile.csv hostile.csv --json >>out.txt 2>&1
microflow report -i hostile.csv --html report.html >>out.txt 2>&1
has_text out.txt 'warning: <script>alert.1.</script>.x1b.31m: A has 1 row without a latency'
expect_no_match -l $'\e' out.txt page.html report.html
expect_no_match -l '<script>alert' page.html report.html
