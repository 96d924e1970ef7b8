# shellcheck shell=bash
# Planted bottlenecks, as `explain` finds them by default; then Redis, and a very long call.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/explain.sh
source "$TESTS/lib/explain.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

value() { jq -r "$1" explain.json; }
# holds LABEL FILTER
holds() { target "$explained: $1" "$(value "if $2 then 1 else 0 end")" 'x == 1'; }

# explain_and_show NAME [OPTIONS...]
explain_and_show() {
  local began=$EPOCHREALTIME
  microflow explain --json "${@:2}" >explain.json
  explained="$1, $(value .scenario)"
  show "$explained: cycles modelled and measured; seconds" \
    "$(value '.cycles | map(round) | join(" ")') $(calculate "$EPOCHREALTIME - $began")"
}

# planted FUNCTION: records and explains it, with 256 MB of nodes.
planted() {
  record_work "./bottlenecks $1 50000 22" -e "$1" --captures 500
  explain_and_show "$1"
}

# first_cause KIND COMMENT
first_cause() {
  holds "the first cause is $1" \
    ".causes[0] | .kind == \"$1\" and .source == \"$(line_of "$2")\""
}

percents='map(if . then 1000 * . | round / 10 else "-" end) | join(" ")'
gains_agree() {
  show "$explained: gain predicted and measured, %" \
    "$(value ".causes[0] | [.predicted_gain, .measured_gain] | $percents")"
  target "$explained: points between the two gains" \
    "$(value '.causes[0] | 1000 * (.predicted_gain - (.measured_gain // infinite)) | fabs
      | round / 10')" 'x <= 15'
}

# The fixture is done long before its captures are.
export MICROFLOW_FINISH_LIMIT=60s
compile_bottlenecks -g
planted missing_load
first_cause cache-miss 'the missing load'
gains_agree
for scenario in adverse recorded-order; do
  explain_and_show missing_load --scenario $scenario
  gains_agree
done
planted mispredicted
first_cause mispredict 'the mispredicted branch'
gains_agree
planted divide_chain
first_cause dependency 'the divide chain'
planted port_pressure
first_cause port 'the port pressure'
planted branch_behind_miss
explain_and_show branch_behind_miss --cache dram --branch recorded-order
holds 'the root of the misprediction is the cache miss' "$(branch_waits_for_miss)"
planted shared_divider
holds "the roots delay the next divide" "$(delays_next_iteration)"

start_redis
fill_redis 1000000 200000
for load in 'dictFind 1000000 get key:__rand_int__' \
  'zsetRank 200000 zrank ranking member:__rand_int__'; do
  read -ra words <<<"$load"
  start_load "${words[@]:1}"
  microflow record -p "$redis_pid" -e "${words[0]}" -d 3s --budget off 2>/dev/null
  stop_load
  explain_and_show "Redis ${words[0]}"
  while IFS=$'\t' read -r change gains; do show "  $change: predicted, measured, %" "$gains"; done \
    < <(value ".experiments[] | [.change, ([.predicted_gain, .measured_gain] | $percents)] | @tsv")
done
stop_redis

record_work './bottlenecks long 1' -e nested
/usr/bin/time -f '%e %M' -o usage.txt perf-microflow explain --json >explain.json 2>explain.err
has_text explain.err 'is cut after 10,000,000'
read -r seconds kilobytes <usage.txt
show "a call of $(value '.calls[0].instructions') instructions, cut: seconds" "$seconds"
target 'the call that is cut: peak memory, GB' "$(calculate "$kilobytes * 1024 / 1e9")" 'x < 2'
