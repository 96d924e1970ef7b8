# shellcheck shell=bash
# Merged runs stay apart and whole, and no run can count twice.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"

version_1 a.data
with_tails b.data
sqlite3 b.data "UPDATE runs SET host = 'other'; UPDATE histograms SET floor_ns = floor_ns - 500"
microflow merge a.data b.data -o microflow.data 2>merged.txt
has_text merged.txt 'with 4 runs.*guard it like a core dump'

for file in a b; do microflow report -i $file.data --json; done |
  jq -s 'map(.functions[])' >apart.json
microflow report --json | jq .functions >together.json
same_json apart.json together.json
for file in a b; do microflow report -i $file.data --calls --json; done |
  jq -s 'map(.calls[] | del(.call_id))' >apart.json
microflow report --calls --json | jq '.calls | map(del(.call_id))' >together.json
same_json apart.json together.json

check_query 'SELECT host, count(*) AS n FROM tail_spans JOIN calls USING (call_id)
  JOIN runs USING (run_id) GROUP BY host' '. == [{host: "other", n: 3}]'
check_query 'SELECT DISTINCT replays.run_id AS replay, calls.run_id AS record FROM replays
  JOIN calls USING (call_id) ORDER BY 1' '. == [{replay: 2, record: 1}, {replay: 4, record: 3}]'
microflow replay --scenario best -r 1 --json >replay.json
check replay.json '[.functions[].verified] | length == 2 and min >= 298'

# The program is stored once, but another build under its name is kept.
chunks() { sqlite3 "$1" 'SELECT count(*) FROM object_chunks'; }
[[ $(chunks microflow.data) == $(chunks a.data) ]]
[[ -z $(sqlite3 microflow.data 'PRAGMA foreign_key_check') ]]
edited_copy b.data c.data "UPDATE objects SET build_id = 'ab'"
microflow merge a.data c.data -o builds.data
(($(chunks builds.data) == 2 * $(chunks a.data)))

# Exports tell the runs apart too.
microflow export --format hdr | grep -o '^Tag=[^,]*' | sort -u | xargs >tags.txt
has_text tags.txt '^Tag=serve@other Tag=serve@web1 $'
edited_copy a.data later.data 'UPDATE runs SET started_unix_ns = started_unix_ns + 1'
microflow merge a.data later.data --strip args -o twice.data
microflow export -i twice.data --format prometheus >twice.prom
has_text twice.prom microflow_latency_seconds
[[ -z $(sed 's/ [^ ]*$//' twice.prom | sort | uniq -d) ]]
microflow export -i twice.data --format trace >trace.json
check trace.json '[.traceEvents[] | select(.cat == "sampled") | .tid] | unique | length == 2'

microflow diff twice.data:production microflow.data:production --json >diff.json
check diff.json '.comparisons[0].describes != "runs"'

cp microflow.data before.data
refused() { expect_error "$1" microflow merge "${@:2}" -o microflow.data; }
refused 'a.data and a.data hold the same run' a.data a.data
refused 'before.data and b.data hold the same run' before.data b.data
refused 'would replace the input' microflow.data later.data
refused 'name the recordings'
refused 'cannot open absent' a.data absent
damaged() {
  edited_copy b.data bad.data "$1"
  refused "bad.data is damaged: $2" a.data bad.data
}
damaged 'UPDATE executions SET call = 100000' 'executions.call refers to a row'
damaged 'DELETE FROM object_chunks' 'its copy of'
damaged 'DROP TABLE probe_sites' 'it has no column probe_sites'
damaged "UPDATE histograms SET buckets = X'ff'" 'a histogram'
edited_copy b.data big.data 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n
  LIMIT 262144) INSERT INTO pages (space, address, protection, hash, data)
  SELECT 1, i, 0, 0, 0 FROM n'
refused 'may hold 1.07 GB; add --strip memory' a.data big.data
expect_error 'with -o' microflow merge a.data b.data
cmp microflow.data before.data
[[ $(echo microflow.data*) == microflow.data ]]
