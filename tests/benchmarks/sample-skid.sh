# shellcheck shell=bash
# Where production's timer samples land on planted bottlenecks, before and after `explain` has moved
# them. Nearly all of each function's time is a stall on one instruction.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/explain.sh
source "$TESTS/lib/explain.sh"
need_privilege

compile_bottlenecks -g
while read -r function mnemonic comment; do
  start_target ./bottlenecks "$function" 1000000000 22
  begin_work
  microflow record -p "$target" -e "$function" -d 5s 2>/dev/null
  kill "$target"
  microflow explain --json >explain.json 2>/dev/null
  read -r count landed moved < <(jq -r --arg line "$(line_of "$comment")" --arg text "$mnemonic " '
    [.production_samples.count] + (.instructions
      | map(select(.source == $line and (.text | startswith($text))))
      | max_by(.production_share) | [.uncorrected_share, .production_share | 100 * . | round])
    | join(" ")' explain.json)
  show "$function: % of $count samples that land on its $mnemonic" "$landed"
  target "$function: % that are on it once they have been moved" "$moved" 'x >= 80'
done <<'END'
missing_load mov the missing load
branch_behind_miss mov the miss that the branch waits for
divide_chain div the divide chain
END
