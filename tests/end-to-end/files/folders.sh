# shellcheck shell=bash disable=SC2016 # jq's variables
# `report`, `diff`, `query` and `merge` on folders and globs, with --since, --until and --by.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"

# Forty hosts ran one build for a minute, and then another that is 5% slower. One is 50% slower.
"$BUILD/simulate-fleet" fleet upgrade 40 60 1.05 1.5 1
"$BUILD/simulate-fleet" same halves 40 20 1 1 2
json() { microflow "$@" --json >out.json; }
first_minute=(--until '2024-01-01 00:01 UTC')

echo 'report adds up the files, and agrees with the report of one'
json report -i fleet --by build
check out.json '.files == 80 and (.functions[0] | .hosts == 40 and .completed == 960000
  and (.groups | map(.value[:1]) == ["a", "b"]))'
json report -i fleet --by host
check out.json '.functions[0].groups | length == 40 and .[0].value == "host-0007"'
microflow report -i fleet/host-0001/0.data --json >one.json
json report -i 'fleet/host-0001/0.*'
check out.json '.functions[0].latency_ns as $pooled | $one[0].functions[0].latency_ns
  | to_entries[] | ($pooled[.key] / .value - 1 | fabs) < 0.005' --slurpfile one one.json

echo 'a range of time cuts a file at its intervals, in any time zone'
json report -i fleet --since 2024-01-01T00:00:30Z --until '2024-01-01 01:01:10 +01:00'
check out.json '.functions[0] | .completed == 40 * 40 * 200 and .since == "2024-01-01T00:00:30Z"'
TZ=XXX-2 check_report '.completed == 10 * 200' -i fleet/host-0001/0.data \
  --since '2024-01-01 02:00:50'
expect_error 'nothing in fleet from' microflow report -i fleet --since 1h
expect_error 'is not a time' microflow report -i fleet --since 2024-02-30
expect_error 'is not after --since' microflow report -i fleet --since 1h --until 2h
expect_error "no recording has the label 'rack'; there are .*zone" \
  microflow report -i fleet --by rack
expect_error 'no file matches' microflow report -i 'fleet/none*'

echo 'diff finds the regression and the slow host, and nothing where there is nothing'
json diff fleet --by build
check out.json '.comparisons[0] | .verdict == "slower" and .a.hosts == 40
  and (.quantiles.p50.ci | .[0] < 1.05 and 1.05 < .[1] and .[1] - .[0] < 0.05)'
json diff fleet --by build --baseline b --candidate a
check out.json '.comparisons[0].verdict == "faster"'
json diff fleet/*/*.data --by host
check out.json '.ranking | .judged == 40 and .standing_out == {"host-0007": "slower"}'
json diff 'fleet/*/0.data' 'fleet/*/1.data'
check out.json '.comparisons[0].verdict == "slower"'
for label in host zone; do
  json diff same --by $label
  check out.json '.ranking.standing_out == {}'
done
json diff same --by build
check out.json '.comparisons[0].verdict | IN("same", "inconclusive")'
json diff fleet/host-0001 --by build
check out.json '.comparisons[0].describes == "runs"'
status=0
microflow diff fleet --by build --fail-above 1% --html diff.html >gate.txt || status=$?
((status == 1))
expect_error 'takes two values' microflow diff fleet --by build "${first_minute[@]}"
expect_error 'or a folder and --by' microflow diff fleet

echo 'query keeps the files apart'
json query -i fleet 'SELECT count(DISTINCT function_id) AS n, count(DISTINCT file) AS files
  FROM runs JOIN functions USING (run_id)'
check out.json '.rows == [{n: 80, files: 80}]'
json query -i fleet --by zone "${first_minute[@]}" 'SELECT count(*) AS n FROM intervals'
check out.json '.rows | map([.zone, .n / 60]) == [["zone-0", 14], ["zone-1", 13], ["zone-2", 13]]'

echo 'merge takes the runs that were chosen, also out of a merged file'
microflow merge fleet -o all.data
microflow merge all.data --by zone "${first_minute[@]}" -o zones
json report -i zones/zone-1.data
check out.json '.functions | length == 13 and all(.labels | .zone == "zone-1" and .build_id < "b")'
json diff all.data --by host
check out.json '.ranking.standing_out == {"host-0007": "slower"}'

echo 'a damaged file and a second copy are left out, with warnings, and keep a gate from passing'
cp all.data fleet/copy.data
head -c 20000 fleet/host-0001/0.data >fleet/cut.data
echo 'not a recording' >fleet/README
json report -i fleet --html report.html 2>report.err
check out.json '.functions[0].completed == 960000 and .unreadable_files == ["fleet/cut.data"]'
has_text report.err 'cut.data is truncated.*80 runs came again'
status=0
microflow diff fleet --by build --fail-above 50% >gate.txt || status=$?
((status == 3))
