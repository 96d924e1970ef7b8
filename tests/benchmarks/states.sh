# shellcheck shell=bash
# Whether the fit names what a program has made cold, where all three choices give the same median.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

compile chilled.cpp -g
runs=${RUNS:-10}
for cold in data code branches; do
  for _ in $(seq "$runs"); do
    COLD=$cold start_target ./chilled 5
    begin_work
    microflow record -p "$target" -e work -d 4.5s --probes patch --budget 20% --max-probed 20% \
      --captures 300 2>record.err
    await_work
    stop_target
    microflow replay --scenario fitted -r 1 --json | jq -r '.functions[0].fit.state'
  done >"$cold.txt"
  sort "$cold.txt" | uniq -c
  target "of $runs fits with cold $cold, those that name it" \
    "$(grep -c $cold "$cold.txt" || true)" "x >= 0.9 * $runs"
done
