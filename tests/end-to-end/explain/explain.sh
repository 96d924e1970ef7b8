# shellcheck shell=bash disable=SC2016
# Source mapping, totals that add up, each kind of output, the stored graph, and bad input.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"
# shellcheck source=../../lib/explain.sh
source "$TESTS/lib/explain.sh"
# shellcheck source=../../lib/browser.sh
source "$TESTS/lib/browser.sh"
need_privilege

# The source file is moved after it is compiled. Its name and one line hold markup, which must stay
# text.
mkdir built moved
sed 's|// the inlined line|// <script>\x1b[2J|' "$(fixture bottlenecks.c)" >'built/<b>.c'
gcc -O2 -g -fno-math-errno -I"$TESTS/fixtures/explain" 'built/<b>.c' -o bottlenecks
mv 'built/<b>.c' moved
inlined=$(line_of 'the inlined line' | sed 's/bottlenecks/<b>/')
caller=$(line_of 'the call that is inlined')
record_work './bottlenecks nested 12' -e nested
cp microflow.data original.data
quickly=(--scenario best -r 2)
explain_quickly() { microflow explain "${quickly[@]}" --wait 100ms "$@"; }

check_explain '.cycles.model as $all | [.instructions, .lines, .functions, .critical_path]
  | map(map(.cycles) | add) | all(. - $all | fabs < 1e-6)' "${quickly[@]}"
check explain.json '(.top_down | add - 1 | fabs) < 1e-6 and (.calls | length) == 12'
check explain.json '.runs == 2 and .shared_core == (.notes | any(test("other thread")))'
check explain.json '.functions | map(.name) | sort == ["nested", "scramble", "weigh"]'
check explain.json ".instructions | any(.variable == \"weights\" and .source == \"$inlined\"
  and (.frames | map(.function) == [\"nested\", \"weigh\"] and .[0].line == ${caller#*:}))"

# One call has 400 rows of five columns, and the others three.
microflow report --calls --json >calls.json
slow=$(jq '.calls[] | select(.args.rows == 400).call_id' calls.json)
check_explain '.instructions[] | select(.variable == "weights").executions == 2000' \
  "${quickly[@]}" --call "$slow" -o graph.data --steps 30000 --html page.html --source moved
check explain.json ".slow_and_typical.lines | any(.place == \"$inlined\"
  and (.slow.instructions / .typical.instructions - 400 / 3 | fabs) < 1e-6)"
cycles=$(jq .cycles.model explain.json)

inspect page.html
check_page '.titles == ["nested"] and (.text | test("Pipeline of the chosen call"))'
check_page '(.bars | length) > 20 and (.text | contains("<b>.c") and contains("<script>"))'
explain_quickly --source moved --all >explain.txt
has_text explain.txt '^nested, 12 calls in best.* The largest cause is .* weights\[index & 255\]'
grep -qF '<script>\x1b[2J' explain.txt
explain_quickly --folded >stacks.txt
grep -qE "^nested;weigh;$inlined [0-9]+$" stacks.txt
grep -qE '^nested;scramble;<b>.c:[0-9]+ [0-9]+$' stacks.txt

# check_graph FILE: the steps of the slow call, and its critical path, each add up to its cycles.
check_graph() {
  check_query "SELECT sum(cycles) AS steps, (SELECT sum(cycles) FROM mfir_edges WHERE critical)
    AS path FROM mfir_steps JOIN mfir_graphs USING (graph_id) JOIN calls USING (call_id)
    WHERE args->>'rows' = 400" ".[0] | map(. - $cycles | fabs < 1e-3) | all" -i "$1"
}
check_graph graph.data
check_query "SELECT max(iteration) AS most FROM mfir_steps WHERE function != 'nested'
  GROUP BY function ORDER BY function" 'map(.most) == [400, 5]' -i graph.data
explain_quickly --steps 100 -o short.data >/dev/null
check_query 'SELECT role, steps FROM mfir_graphs' \
  '. == [{role: "typical", steps: 100}, {role: "slowest", steps: 100}]' -i short.data
cmp microflow.data original.data

# A merge renumbers every ID, and the graph must follow. The graph holds code and addresses, so a
# stripped copy has none.
version_1 old.data
explain_quickly -i old.data --call 3 -o other.data >/dev/null
microflow merge other.data graph.data -o merged.data 2>/dev/null
check_query 'SELECT function FROM explanations' 'map(.function) == ["serve", "nested"]' \
  -i merged.data
sqlite3 merged.data 'DELETE FROM mfir_edges WHERE graph = 1'
check_graph merged.data
microflow export -i graph.data --format microflow --strip memory -o stripped.data 2>/dev/null
grep -qa imul graph.data
expect_no_match -la imul stripped.data
check_query 'SELECT * FROM explanations' '. == []' -i stripped.data

# Calls that `explore` made up have no production latencies, so there is no `fitted` scenario.
microflow explore -x bottlenecks -e scramble -o solved.data >/dev/null
check_explain '.scenario == "recorded-order" and (.instructions | length) == 3' -i solved.data -r 2
expect_error '`fitted` is unavailable: a solver' microflow explain -i solved.data --scenario fitted

# Without debug information there are addresses and symbols.
compile_bottlenecks -g0
record_work './bottlenecks divide_chain 3' -e divide_chain -o plain.data
check_explain '.causes[0] | .source == null and (.label | startswith("divide_chain+"))' \
  -i plain.data "${quickly[@]}"

expect_error 'stripped copy' microflow explain -i stripped.data
expect_error "'soon' is not a duration" microflow explain --wait soon
expect_error 'has no call 999' microflow explain --call 999
expect_error "has no function 'absent'" microflow explain -e absent
expect_error 'one scenario at a time' microflow explain --scenario best,adverse
expect_error 'one scenario at a time' microflow explain --scenario best --cache dram
expect_error 'one of --json and --folded' microflow explain --json --folded
expect_error 'absent is not a directory' microflow explain --source absent
expect_error 'microflow.data' microflow explain -o microflow.data
expect_error 'would replace microflow.data' microflow explain --html microflow.data
edited_copy microflow.data wrong.data "UPDATE calls SET returned = randomblob(16)"
expect_error 'no call of nested can be run again \(diverged' microflow explain -i wrong.data
expect_error "call $slow cannot be run again" microflow explain -i wrong.data --call "$slow"
cmp microflow.data original.data
