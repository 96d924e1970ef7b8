# shellcheck shell=bash disable=SC2016 # jq's variables
# How well `replay --binary` predicts twelve changes. The truth is each program's own timing,
# without probes. The method is tuned on the first six, and only judged on the others.
#
#   CHANGES  A regular expression that chooses among the lines below, such as ^tuning.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/prediction.sh
source "$TESTS/lib/prediction.sh"
need_privilege

# The set, a name, the source, the function, and the flags of the old and of the new build.
grep -E "${CHANGES:-.}" >chosen.txt <<'END'
tuning no-vector store.rs Store::total -O -O+--cfg=changed
tuning engine-code engine.cpp on_tick -O2 -DOPT_CODE
tuning nothing services.cpp search -O2 -Wl,--build-id=uuid
tuning hot-loop-only services.cpp mix -O2 -DCHANGED
tuning json-for-size services.cpp parse -O2 -Os
tuning hash-map services.cpp commonest -O2 -DCHANGED
held-out engine-layout engine.cpp on_tick -O2 -DOPT_LAYOUT
held-out hash-function services.cpp distinct -O2 -DCHANGED
held-out rebuilt-library picture.cpp brightness -O1 -O3
held-out fmt-optimised services.cpp render -O1 -O2
held-out stable-sort services.cpp middle -O2 -DCHANGED
held-out branch-free services.cpp search -O2 -DCHANGED
END

# true_change OLD NEW: the change of p50 in percent. A shared machine's speed changes from second to
# second, so the two programs take turns, a quarter of a second at a time.
true_change() {
  local side turn programs=()
  for side in "$@"; do
    "$side/program" 8 </dev/null >"$side.own" &
    programs+=($!)
    wait_for_text $! "$side.own" ready
    kill -STOP $!
  done
  for turn in {0..27}; do
    kill -CONT "${programs[turn % 2]}"
    sleep 0.25
    kill -STOP "${programs[turn % 2]}"
  done
  sleep 1
  kill -CONT "${programs[@]}"
  wait "${programs[@]}"
  awk '$1 == "own" { p50[++count] = $2 } END { print 100 * p50[2] / p50[1] - 100 }' \
    "$1.own" "$2.own"
}

near=0 covered=0 reversed=0
printf '  %-16s %7s %10s %16s %9s  %s\n' change truth predicted interval 'hot loop' state
while read -r _ name source function old_flags new_flags; do
  old=$(build "$source" "$old_flags")
  new=$(build "$source" "$new_flags")
  export SERVICE=$function
  truth=$(true_change "$old" "$new")

  record_service "$old" "$function" "$name.data"
  if ! microflow replay -i "$name.data" --binary "$new/built" --json >"$name.json" 2>replay.err ||
    ! is_true "$name.json" '.functions[0].prediction.quantiles.p50.ci'; then
    printf '  %-16s %6.0f%%  none: %s\n' "$name" "$truth" "$(head -c 200 replay.err | xargs -0)"
    continue
  fi
  read -r predicted low high hot verdict state < <(jq -r 'def percent: 100 * . - 100; .functions[0]
    | .prediction.quantiles.p50 as $p50 | [($p50.ratio, $p50.ci[] | percent),
      (.scenarios.best.comparison.quantiles.p50.ratio | percent), $p50.verdict,
      "\(.fit.state)\(if .fit.good then "" else ", poor" end)"] | join(" ")' "$name.json")
  printf '  %-16s %6.0f%% %9.0f%% %6.0f%% to %4.0f%% %8.0f%%  %s\n' "$name" "$truth" "$predicted" \
    "$low" "$high" "$hot" "$state"
  near=$((near + $(calculate "(($predicted) - ($truth)) ^ 2 <= 100")))
  covered=$((covered + $(calculate "($low <= $truth && $truth <= $high)")))
  case $verdict in
    slower) reversed=$((reversed + $(calculate "($truth < 0)"))) ;;
    faster) reversed=$((reversed + $(calculate "($truth > 0)"))) ;;
  esac
done <chosen.txt

count=$(wc -l <chosen.txt)
target "of $count changes, those predicted within 10 points" $near "x >= $count * 10 / 12"
target 'those whose interval covers the truth' $covered "x >= $count * 11 / 12"
target 'verdicts in the wrong direction' $reversed 'x == 0'
