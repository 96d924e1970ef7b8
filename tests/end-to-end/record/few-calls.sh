# shellcheck shell=bash
# Reports of no calls, one call, a few calls, and extreme latencies.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile counted.c

record_work './counted 0' -e scale
has_text recorder.err 'No call reached its probes.*--children'
check_report '.completed == 0 and (.latency_ns | all(. == null)) and .probe_floor_ns == null'
microflow report >report.txt
has_text report.txt 'No call reached its probes.*--children'
expect_error 'no captured calls' microflow replay

record_work './counted 1' -e scale
microflow report --calls --json >calls.json
raw=$(jq '.calls[0].raw_latency_ns' calls.json)
check_report ".completed == 1 and .raw_latency_ns.min == $raw and .raw_latency_ns.max == $raw
  and .latency_ns.p99 == null"
check_replay '.verified == 1'

record_work './counted 50' -e scale
microflow report --calls --json >calls.json
read -r least most < <(jq -r '[.calls[].raw_latency_ns] | "\(min) \(max)"' calls.json)
check_report ".raw_latency_ns | .min == $least and .max == $most
  and .p90 != null and .[\"p99.9\"] == null"
microflow report >report.txt
has_text report.txt 'too few calls: p99 takes 299, p99.9 takes 2,995'

# replace_latencies MIN MAX BUCKETS: replaces the histogram, and sets the probe floor to 1,000 ns,
# give or take 100.
replace_latencies() {
  sqlite3 microflow.data "
    DELETE FROM histograms WHERE rowid > (SELECT min(rowid) FROM histograms);
    UPDATE histograms SET min_ns = $1, max_ns = $2, buckets = X'$3', nested_cost_ns = 0,
      floor_ns = 1000, floor_uncertainty_ns = 100"
}
# 50 calls in bucket 796.
replace_latencies 5001 5001 9c0632
check_report '.latency_ns | .min == 4001 and .p50 == 4001 and .p90 == 4001 and .max == 4001'
# 49 in bucket 0, and one in bucket 4561.
replace_latencies 0 3600000000000 0031d12301
check_report '.latency_ns | .min == null and .p50 == null and .max == 3599999999000'
microflow report >report.txt
has_text report.txt 'below the probe floor'
