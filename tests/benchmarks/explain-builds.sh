# shellcheck shell=bash disable=SC2016 # jq's variables
# Whether `explain --binary` names the changed line first, for the changes of prediction.sh that
# edit a line on which time is spent. Then the first causes of two of those programs.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/prediction.sh
source "$TESTS/lib/prediction.sh"
need_privilege

# The fields are as in prediction.sh. The last is a pattern for the lines that the change edits.
named=0
while read -r name source function old_flags new_flags edited; do
  old=$(build "$source" "$old_flags")
  new=$(build "$source" "$new_flags")
  SERVICE=$function record_service "$old" "$function" "$name.data"
  if ! microflow explain -i "$name.data" --binary "$new/built" --json >"$name.json" \
    2>explain.err; then
    show "$name: $(tail -1 explain.err)" -
    continue
  fi
  lines=$(grep -nE "$edited" "$(fixture "$source")" | sed "s/:.*//; s/^/$source:/" |
    jq -Rs 'split("\n")')
  named=$((named + $(jq --argjson lines "$lines" '.change.lines[0].source
    | if any(IN($lines[])) then 1 else 0 end' "$name.json")))
  show "$name: first line; gain in %, measured and modelled" "$(jq -r '.change
    | [.measured_gain, .predicted_gain | 100 * . | round] as $gains
    | "\(.lines[0].source | .after // .before); \($gains)"' "$name.json")"
done <<'END'
no-vector store.rs Store::total -O -O+--cfg=changed collect|sum\(\)
engine-code engine.cpp on_tick -O2 -DOPT_CODE weight =
hot-loop-only services.cpp mix -O2 -DCHANGED kScrambled\[|value \^ value >> 7
hash-function services.cpp distinct -O2 -DCHANGED XXH3|0x100000001b3
stable-sort services.cpp middle -O2 -DCHANGED std::(stable_)?sort
branch-free services.cpp search -O2 -DCHANGED lower_bound|first \+=
END
target 'of 6 changes, those whose edited line comes first' $named 'x >= 5'

# holds RECORDING LABEL FILTER
holds() {
  [[ -f $1.own.json ]] || microflow explain -i "$1.data" --json >"$1.own.json" 2>/dev/null
  target "$1: $2" "$(jq "if $3 then 1 else 0 end" "$1.own.json")" 'x == 1'
}
holds engine-code 'the first cause is on a line of its own' \
  '.causes[0].source | test("^engine.cpp")'
holds engine-code 'one of the first three is the layout of Level' \
  '.causes[:3] | any(.kind == "layout" and .struct == "Level")'
holds no-vector 'the first cause is data' '.causes[0].kind | IN("cache-miss", "tlb-miss", "layout")'
