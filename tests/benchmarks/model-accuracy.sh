# shellcheck shell=bash
# The core model and llvm-mca beside the real CPU, on the calls that `explain` takes. CASES is a
# pattern that chooses among them: use CASES='tuned|redis' while changing the model.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
# shellcheck source=../model/cases.sh
source "$TESTS/model/cases.sh"
need_privilege
record_kernels
record_redis

mean() { awk '{ sum += $1 } END { print sum / NR }'; }

# explain_case RECORDING FUNCTION STATE: into explain.json
explain_case() {
  local options
  case $3 in
    best | recorded-order) options=(--scenario "$3") ;;
    cold-branches) options=(--branch cold) ;;
    *) options=(--cache "$3") ;;
  esac
  microflow explain -i "$1" -e "$2" "${options[@]}" --wait "${WAIT:-20s}" --json >explain.json \
    2>explain.err || fail "$(cat explain.err)"
}

row='  %-18s %-15s %-9s %9s %9s %7s %9s %7s %s\n'
# shellcheck disable=SC2059
printf "$row" function state set native model error llvm-mca error core
while read -r recording function state _ set; do
  explain_case "$recording" "$function" "$state"
  mapfile -t ids < <(jq '.calls[].call_id' explain.json)
  write_assembly "$recording" "$function" "${#ids[@]}" "${ids[@]}"
  mca=$(run_mca | awk '/^Total Cycles/ { print $3 }' | mean)
  jq -r --arg case "$function $state $set" --arg mca "$mca" '[$case, .cycles.measured,
    .cycles.model, $mca, if .shared_core then "shared" else "own" end] | join(" ")' explain.json |
    tee -a results.txt | awk -v row="$row" '
      function error(cycles) { return sprintf("%+.0f%%", 100 * (cycles / $4 - 1)) }
      { printf row, $1, $2, $3, int($4), int($5), error($5), int($6), error($6), $7 }'
  if [[ $set == redis ]]; then
    jq '.calls[].cycles | select(.measured) | .model / .measured' explain.json >>redis-calls.txt
  fi
done < <(case_rows | grep -E "${CASES:-.}")

# summarize LABEL PATTERN CONDITION: the condition is on the share within 15%, if it is a target.
summarize() {
  local count within model mca
  grep -E "$2" results.txt >chosen.txt || return 0
  read -r count within model mca < <(awk '
    function error(cycles) { return 100 * (cycles > $4 ? cycles / $4 - 1 : 1 - cycles / $4) }
    { within += error($5) <= 15; model += error($5); mca += error($6) }
    END { printf "%d %.1f %.1f %.1f\n", NR, 100 * within / NR, model / NR, mca / NR }' chosen.txt)
  if [[ -n ${3:-} ]]; then
    target "$1: % of $count within 15%" "$within" "$3"
  else
    show "$1: % of $count within 15%" "$within"
  fi
  target "$1: mean error in %, against llvm-mca's" "$model" "x < $mca"
}
summarize 'all' . 'x >= 80'
summarize 'tuned kernels' ' tuned '
summarize 'held-out kernels' ' held-out '
summarize 'Redis' ' redis '
summarize 'all that are warm, as llvm-mca assumes' ' best '
summarize 'all that had the core to themselves' ' own$'
if [[ -s redis-calls.txt ]]; then
  show "Redis, call by call: % of $(wc -l <redis-calls.txt) within 15%" \
    "$(awk '{ print 100 * ($1 >= 0.85 && $1 <= 1.15) }' redis-calls.txt | mean)"
fi
