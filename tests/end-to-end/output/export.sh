# shellcheck shell=bash
# Each format of `export` agrees with `report`, and hostile names stay text in all of them.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"

with_tails microflow.data
microflow report --json >report.json
microflow report --calls --json >calls.json

# CSV, as SQLite reads it.
read_csv() { sqlite3 -json :memory: ".import --csv $1 t" 'SELECT * FROM t'; }
microflow export --format csv -o calls.csv 2>notes.txt
has_text notes.txt 'leave out the 2 rows without a weight'
read_csv calls.csv | jq 'map(map_values(if . == "" then null
  elif test("^[0-9.]+$") then tonumber else . end)
  | [.call_id, .latency_ns, .return, ."args.turns", ."args.request.path", .weight])' >got.json
jq '.calls | map([.call_id, .latency_ns, .return, .args.turns, .args.request.path,
  if .origin == "tail" then null else .weight end])' calls.json >wanted.json
same_json got.json wanted.json

# When it is read back, the CSV has every sampled call, even those that were too short to time.
edited_copy microflow.data short.data "UPDATE calls SET latency_ns = NULL
  WHERE origin = 'sampled' AND id % 4 > 0"
microflow export -i short.data --format csv -o short.csv
microflow report -i short.csv --json >short.json
check short.json '.functions[0] | .completed == 298 and .latency_ns.p50 == 0'

# Slices on one track must nest, or a viewer drops them.
microflow export --format trace -o trace.json
jq '[.traceEvents[] | select(.ph == "X")
  | .from = (.ts * 1000 | round) | .to = ((.ts + .dur) * 1000 | round)]' trace.json >slices.json
# shellcheck disable=SC2016
check slices.json 'group_by(.tid) | all(.[]; . as $track | all(.[]; . as $a
  | all($track[]; .from <= $a.from or .from >= $a.to or .to <= $a.to)))'
check trace.json '[.traceEvents[].args.call_id | values] | length == 300'
check slices.json 'map(select(.cat == "tail") | [.from, .dur, .args.cause, .args.callers])
  == [[900100000, 800, "blocked", ["dispatch", "main"]], [900200000, 900, "on-cpu", ["main"]]]'
check slices.json 'map(select(.cat | IN("cause", "pt", "gap")) | [.name, .ts - 900000, .dur]) == [
  ["blocked: futex", 110, 600], ["blocked: read", 750, 100],
  ["[on-cpu, or events not kept]", 200, 1], ["preempted: rival", 201, 30],
  ["[on-cpu, or events not kept]", 231, 869],
  ["earlier", 195, 4], ["serve", 200, 900], ["parse", 300, 400],
  ["copy", 400, 100], ["[the trace overflowed]", 800, 90]]'

microflow export --format folded | diff - <(
  cat <<'END'
typed;main;dispatch;serve;[blocked];futex 600000
typed;main;dispatch;serve;[blocked];read 100000
typed;main;dispatch;serve;[on-cpu] 100000
typed;main;serve 410000
typed;main;serve;[the trace overflowed] 90000
typed;main;serve;parse 300000
typed;main;serve;parse;copy 100000
END
)

# This copy looks as if the function had been probed for a tenth of the time.
edited_copy microflow.data tenth.data 'UPDATE intervals SET duration_ns = 10 * admitted_ns'
microflow export -i tenth.data --format prometheus -o metrics.prom
metric() { sed -n "s/^microflow_$1{.*${2:-}} //p" metrics.prom; }
p99=$(metric latency_seconds '"0.99"')
check report.json ".functions[0].latency_ns.p99 == ($p99 * 1e9 | round)"
[[ $(metric latency_seconds '"0.999"') == NaN && $(metric slow_calls_total) == 7 ]]
[[ $(metric probed_calls_total '"completed"') == 400 && $(metric latency_seconds_count) == 4000 ]]
metric call_duration_seconds_bucket | grep . | sort --check --numeric-sort
fast=$(metric call_duration_seconds_bucket '"5e-06"')
check_query 'SELECT sum(estimated_calls) AS n FROM histogram WHERE ifnull(latency_ns, 0) <= 5000' \
  ". == [{n: $fast}]" -i tenth.data

# A second interval, whose calls each stand for seven. It has 200 each of 106 and 112 µs.
edited_copy microflow.data two.data "DELETE FROM executions;
  INSERT INTO intervals SELECT 2, run, duration_ns, 7 * admitted_ns, 0, admitted_ns, 0
    FROM intervals;
  INSERT INTO histograms SELECT 2, function, cpu, 106496, 111616, x'd00ac8010ac801', 0, floor_ns,
    floor_uncertainty_ns, 1 FROM histograms"
microflow export -i two.data --format hdr -o two.hlog
has_text two.hlog 'add up to its 800 timed calls.*0 stands for under'
microflow diff two.data two.hlog --quantile p10,p25,p75,p99,p99.9 --json >diff.json
check diff.json '.comparisons[0].quantiles | .p10.b_ns < 20000 and .p25.b_ns > 99000
  and ([.p25, .p75, .p99] | all(.ratio - 1 | fabs < 0.005)) and ."p99.9".b_ns == null'

[[ $(stat -c %a calls.csv trace.json) == $'600\n600' ]]
(umask 022 && microflow export --format prometheus -o metrics.prom)
[[ $(stat -c %a metrics.prom) == 644 && -f metrics.prom.old ]]

# The slow calls of --capture none have no arguments, and none may be made up for them.
edited_copy microflow.data none.data "UPDATE runs SET capture = 'none'"
for format in csv trace; do
  microflow export -i none.data --format $format >none.txt
  has_text none.txt serve
  expect_no_match turns none.txt
done
check_query 'SELECT DISTINCT args, return FROM calls' '. == [{args: null, return: null}]' \
  -i none.data

# Formulas, markup, escape codes and invalid UTF-8 in names and arguments stay text.
name="'=1+1,\"<script>\\;' || char(27) || '[2J' || char(10) || CAST(x'ff' AS TEXT)"
edited_copy microflow.data odd.data "UPDATE functions SET name = $name;
  UPDATE runs SET host = $name; UPDATE tail_spans SET detail = $name WHERE position = 0;
  UPDATE threads SET name = $name;
  UPDATE call_buffers SET at_entry = CAST(replace(at_entry, '/index', '@A1;=1') AS BLOB)"
for format in csv hdr trace folded prometheus; do
  microflow export -i odd.data --format $format >odd.$format 2>notes.txt
  LC_ALL=C expect_no_match -lP '[\x1b\xff]' odd.$format notes.txt
  [[ $(wc -l <odd.$format) == $(microflow export --format $format | wc -l) ]]
done
read_csv odd.csv >odd.json
check odd.json 'length == 300'
check odd.json 'all(.function == "\u0027=1+1,\"<script>\\;\\x1b[2J\\x0a\\xff")'
check odd.json 'all(."args.request.path" == "\u0027@A1;=1")'
check odd.trace 'any(.traceEvents[]; .name == "=1+1,\"<script>\\;\u001b[2J\n\ufffd")'
grep -qF 'function="=1+1,\"<script>\\;\\x1b[2J\\x0a\\xff"' odd.prometheus
grep -qF 'typed;main;=1+1,"<script>\:\x1b[2J\x0a\xff;parse 300000' odd.folded

expect_error 'choose a --format' microflow export
expect_error "'xml' is not csv, hdr" microflow export --format xml
expect_error 'name it with -o' microflow export --format microflow
expect_error 'would replace the input' microflow export --format csv -o ./microflow.data
expect_error 'cannot create absent/x' microflow export --format trace -o absent/x
expect_error "no function 'other'" microflow export --format csv -e other
expect_error 'cannot write the output' bash -c 'perf microflow export --format trace >/dev/full'
