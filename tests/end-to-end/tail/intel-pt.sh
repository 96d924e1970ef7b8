# shellcheck shell=bash
# A program's real control flow, encoded as Intel PT, goes through `perf script` and our dlfilter.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile paths.c -g -no-pie
record_work './paths 100' -e handle
read -r call thread < <(microflow report --calls --json |
  jq -r '.calls[] | select(.args.length == 100) | "\(.call_id) \(.thread)"')
readonly start=5000000000 spacing=1200000

# trace INDEX DAMAGE: encodes a trace, makes its call INDEX the recording's slow call, and leaves
# the reported path in path.json and the true one in truth.json.
trace() {
  "$BUILD/encode-pt" perf.data "$thread" handle "$1" $start "$2" serve ./paths 100 |
    jq -s . >trees.json
  jq ".[$1]" trees.json >truth.json
  sqlite3 -bail microflow.data "UPDATE calls SET origin = 'tail' WHERE id = $call;
    REPLACE INTO tail_watches (function, trigger, triggered, lost) VALUES (1, '60us', 1, 0);
    REPLACE INTO tails (call, threshold_ns, perf_start_ns, spans_cut)
    VALUES ($call, 60000, $start, 0);
    REPLACE INTO tail_causes (call, cause, detail, duration_ns, count)
    VALUES ($call, 'on-cpu', '', $(jq '.[0].end' truth.json), 1)"
  report_path
}
report_path() {
  microflow report --tails --perf-data perf.data --json "$@" | jq '.tails[0].path' >path.json
}
check_path() { check path.json ".source == \"pt\" and ($1)" --argjson truth "$(<truth.json)"; }
line_of() { echo "paths.c:$(grep -n "// $1" "$(fixture paths.c)" | cut -d: -f1)"; }
set_start() { sqlite3 microflow.data "UPDATE tails SET perf_start_ns = $1"; }
# shellcheck disable=SC2016
readonly truth='$truth' gaps='.frames | map(select(.gap))'

# Recursion, a loop of calls, an indirect call and a tail call, to the nanosecond.
trace 5 none
check truth.json 'length == 108 and (map(.depth) | max) == 4'
check_path ".frames == $truth and .coverage == 1 and .history == []"
loop=$(line_of "the checksum's loop")
check_path ".parting | test(\"loop at checksum.*$loop.*99 times, against 11 in\")"
microflow report --tails --perf-data perf.data --before 1.3ms >report.txt
has_text report.txt 'Intel PT, covering 100% .* mix x100 .* Its thread in the 1.30 ms before'
report_path --before 1.3ms
check_path '.history | map(select(.name == "handle") | .start) == [-1200000]'

# The start time selects the call: moved by one call's spacing, it gives the next call's tree.
set_start $((start + spacing))
report_path
check_path 'any(.frames[]; .name == "rebuild")'

# A start time between two calls matches neither, so the path comes from a replay.
set_start $((start + spacing / 2))
report_path
check path.json '.source == "replayed"'

trace 6 none
check_path ".frames == $truth"
check_path ".parting | test(\"path at handle.*$(line_of 'the fork').*loop at rebuild.*never\")"

# The call is still found when nested probes make its latency much shorter than its span in the
# trace.
sqlite3 microflow.data 'UPDATE histograms SET nested_cost_ns = 100000;
  UPDATE tail_causes SET duration_ns = duration_ns / 2'
report_path
check_path ".frames == $truth"

# The second quarter of the call's instructions is lost. Each frame that is shown whole must be a
# true one.
trace 5 overflow
check_path "$gaps | length == 1 and .[0].name == \"the trace overflowed\""
check_path "(($gaps)[0] | .end - .start) as \$lost | 1 - .coverage - \$lost / ${truth}[0].end
  | fabs < 1e-9"
check_path ".coverage > 0.7 and .coverage < 0.8 and .frames[0] == ${truth}[0]"
check_path "(.frames - $truth | length) <= 3 and (.frames | length) > 75"
check_path '.parting | test("at least")'

# The trace begins half-way through it.
trace 5 cut
check_path "$gaps | length == 1 and .[0].name == \"not in the trace\" and .[0].start == 0"
check_path ".coverage > 0.45 and .coverage < 0.55 and .frames[-50:] == ${truth}[-50:]"

# Every call has our probes in it. perf reports only the first two traps that it cannot follow.
trace 5 trap
check_path "$gaps | map([.name, .end - .start]) == [range(2) | [\"a probe's trap\", 6000]]"
check_path "(.frames | map(select(.gap | not))) == $truth and .coverage == 1"
check_path '.parting | test("repeats 99 times, against 11")'

# A perf.data that is missing, truncated or damaged gets an error that names the cause.
unusable() { expect_error "$1" microflow report --tails --perf-data "$2"; }
unusable 'cannot open absent' absent
unusable 'not a file from .perf record' microflow.data
mkfifo pipe
unusable 'not a regular file' pipe
for size in 20 300; do
  head -c $size perf.data >bad.data
  unusable 'is truncated' bad.data
done
# zeros_after SIZE: bad.data gets that many bytes of perf.data, and then zeros.
zeros_after() {
  head -c "$1" perf.data >bad.data
  head -c 9999 /dev/zero >>bad.data
}
zeros_after 48
unusable 'is unfinished' bad.data
zeros_after 104
unusable 'could not decode' bad.data
perf record -q -e page-faults:u -o faults.data -- true
unusable 'trace is empty.*intel_pt' faults.data
