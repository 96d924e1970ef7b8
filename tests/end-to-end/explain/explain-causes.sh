# shellcheck shell=bash
# `explain` ranks each planted bottleneck first, and its graph names the instructions that cause two
# indirect stalls. Only modelled values are checked; benchmarks/explain.sh has the measured ones.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"
# shellcheck source=../../lib/explain.sh
source "$TESTS/lib/explain.sh"
need_privilege

compile_bottlenecks -g

# first_cause FUNCTION CALLS KIND COMMENT OPTIONS...
first_cause() {
  record_work "./bottlenecks $1 $2" -e "$1"
  check_explain ".causes[0] | .kind == \"$3\" and .source == \"$(line_of "$4")\"" -r 2 "${@:5}"
  check explain.json '.causes | map(.gain) | . == (sort | reverse)'
}

first_cause missing_load 4 cache-miss 'the missing load' --cache dram
check explain.json '.causes[0] | .variable == "node->next" and .measured_gain != null'
# It takes this many calls to have more branches than a predictor can learn.
first_cause mispredicted 400 mispredict 'the mispredicted branch' --branch recorded-order
check explain.json '.experiments | any(.change | test("training"))'
first_cause divide_chain 4 dependency 'the divide chain' --scenario best
check explain.json '.causes[0] | .measured_gain == null and .why_unmeasured != null'
first_cause port_pressure 4 port 'the port pressure' --scenario best

record_work './bottlenecks branch_behind_miss 500 9' -e branch_behind_miss
check_explain "$(branch_waits_for_miss)" -r 2 --cache dram --branch recorded-order -o graph.data
# Wrong paths fetch about half of so small a table, but the misses that remain take the time.
check_query "SELECT root.source, branch.root_wait
  FROM mfir_steps AS branch JOIN mfir_steps AS root USING (graph_id)
  WHERE root.step = branch.root_step AND branch.events LIKE '%mispredict%'
  GROUP BY 1, 2 ORDER BY sum(root.cycles) DESC" \
  ".[0] | .source == \"$(line_of 'the miss that the branch waits for')\"
    and .root_wait == \"cache-miss\"" -i graph.data

record_work './bottlenecks shared_divider 4' -e shared_divider
check_explain "$(delays_next_iteration)" -r 2 --scenario best -o graph.data
check_query "SELECT waiter.source, holder.source AS holder FROM mfir_edges AS edge
  JOIN mfir_steps AS waiter USING (graph_id, step)
  JOIN mfir_steps AS holder ON holder.graph_id = edge.graph_id AND holder.step = culprit_step
  WHERE wait = 'port' AND critical AND holder.iteration < waiter.iteration" \
  "any(. == {source: \"$(line_of 'the divide that is delayed')\",
    holder: \"$(line_of 'the roots that hold the divider')\"})" -i graph.data
