# shellcheck shell=bash
# The core model and llvm-mca beside the real CPU, on the same traces. CASES is a pattern that
# chooses among them: use CASES='tuned|redis' while changing the model.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
# shellcheck source=../bench.sh
source "$TESTS/bench.sh"
# shellcheck source=../redis.sh
source "$TESTS/redis.sh"
# shellcheck source=../model/cases.sh
source "$TESTS/model/cases.sh"
need_privilege
record_kernels
record_redis

mean() { awk '{ sum += $1 } END { print sum / NR }'; }

# judge RECORDING FUNCTION STATE CALLS: the native and modelled cycles, as means over the calls,
# since a function may have two kinds. Of three runs, each with its own calibration, it is the one
# whose ratio is in the middle.
judge() {
  for _ in 1 2 3; do
    "$BUILD/judge-model" accuracy "$@" >calls.txt
    echo "$(cut -d ' ' -f 2 calls.txt | mean) $(cut -d ' ' -f 3 calls.txt | mean)"
  done | awk '{ print $2 / $1, $0 }' | sort -g | awk 'NR == 2 { print $2, $3 }'
}

row='  %-18s %-15s %-9s %9s %9s %7s %9s %7s\n'
# shellcheck disable=SC2059
printf "$row" function state set native model error llvm-mca error
while read -r recording function state calls set; do
  cycles=$(judge "$recording" "$function" "$state" "$calls")
  write_assembly "$recording" "$function" "$calls"
  mca=$(run_mca | awk '/^Total Cycles/ { print $3 }' | mean)
  echo "$function $state $set $cycles $mca" | tee -a results.txt | awk -v row="$row" '
    function error(cycles) { return sprintf("%+.0f%%", 100 * (cycles / $4 - 1)) }
    { printf row, $1, $2, $3, int($4), int($5), error($5), int($6), error($6) }'
  if [[ $set == redis ]]; then cat calls.txt >>redis-calls.txt; fi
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
if [[ -s redis-calls.txt ]]; then
  show "Redis, call by call: % of $(wc -l <redis-calls.txt) within 15%" "$(awk '
    { within += $3 >= 0.85 * $2 && $3 <= 1.15 * $2 } END { printf "%.1f", 100 * within / NR }
    ' redis-calls.txt)"
fi

# The command samples the calls itself, and times them in fewer runs.
while read -r recording function state _; do
  case $state in
    best | recorded-order) options=(--scenario "$state") ;;
    cold-branches) options=(--branch cold) ;;
    *) options=(--cache "$state") ;;
  esac
  microflow explain -i "$recording" -e "$function" "${options[@]}" --json 2>/dev/null |
    jq '100 * .model_error | fabs'
done < <(case_rows | grep -E "${CASES:-.}") >explained.txt
target "through explain: % of $(wc -l <explained.txt) within 15%" \
  "$(awk '{ print 100 * ($1 <= 15) }' explained.txt | mean)" 'x >= 80'
show 'through explain: mean error in %' "$(mean <explained.txt)"
all_met
