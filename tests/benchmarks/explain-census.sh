# shellcheck shell=bash disable=SC2016 # jq's variables
# `explain` with its defaults on the functions of real programs: how long it takes, how near the
# model is, and whether its statements agree. CENSUS_ONLY chooses among them, as in census.sh.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
# shellcheck source=../lib/programs.sh
source "$TESTS/lib/programs.sh"
# shellcheck source=../lib/explain.sh
source "$TESTS/lib/explain.sh"
need_privilege
trap 'stop_programs; kill_own_jobs' EXIT

census_functions | grep -E "${CENSUS_ONLY:-^(redis|postgres|nginx|rocksdb|sqlite) }" >chosen.txt

# record_function PROGRAM FUNCTION
record_function() {
  microflow record -p "$subject" -e "$2" -d 3s --captures 100 --capture auto --budget 10% \
    -o "../$2.data" 2>/dev/null
}
for_each_chosen_function record_function

row='  %-30s %-15s %8s %6s %-6s %-11s %s\n'
# shellcheck disable=SC2059
printf "$row" function scenario seconds error core 'first cause' contradictions
while read -r _ function; do
  began=$SECONDS
  if ! microflow explain -i "$function.data" --json >"$function.json" 2>explain.err; then
    show "$function: $(head -c 200 explain.err | xargs -0)" -
    continue
  fi
  jq -r --arg name "$function" --arg seconds $((SECONDS - began)) "[\$name, .scenario, \$seconds,
    (.model_error | if . then 100 * . | round else \"-\" end),
    (if .shared_core then \"shared\" else \"own\" end),
    .causes[0].kind // \"none\", ($(contradictions) | length)] | join(\" \")" "$function.json" |
    tee -a results.txt |
    awk -v row="$row" '{ printf row, $1, $2, $3, $4 ($4 == "-" ? "" : "%"), $5, $6, $7 }'
done <chosen.txt

target 'functions that could not be explained' \
  $(($(wc -l <chosen.txt) - $(wc -l <results.txt))) 'x == 0'
target 'the longest explanation, in seconds' \
  "$(cut -d ' ' -f 3 results.txt | sort -n | tail -1)" 'x < 30'
target 'contradictions' "$(awk '{ sum += $7 } END { print sum }' results.txt)" 'x == 0'
show "the model's median error, in %" "$(cut -d ' ' -f 4 results.txt | tr -d - | grep . | median)"
