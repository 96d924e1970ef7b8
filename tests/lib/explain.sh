# shellcheck shell=bash disable=SC2016 # jq's variables
# For tests and benchmarks of `explain`, on bottlenecks.c.

# Without errno, a square root is one instruction.
compile_bottlenecks() { compile bottlenecks.c -fno-math-errno "$@"; }

# line_of COMMENT: prints "bottlenecks.c:LINE" for the line that ends with that comment.
line_of() {
  echo "bottlenecks.c:$(grep -n -- "// $1\$" "$(fixture bottlenecks.c)" | cut -d : -f 1)"
}

# check_explain FILTER [OPTIONS...]: leaves the document in explain.json.
check_explain() {
  microflow explain --json --wait off "${@:2}" >explain.json
  check explain.json "$1"
}

# Each prints a jq filter, which is true if `explain` names the instruction that causes the stall.
branch_waits_for_miss() {
  echo ".stalls | any(.source == \"$(line_of 'the branch that waits')\" and (.root
    | .kind == \"cache-miss\" and .source == \"$(line_of 'the miss that the branch waits for')\"))"
}
delays_next_iteration() {
  echo ".causes | any(.kind == \"port\"
    and .source == \"$(line_of 'the roots that hold the divider')\" and (.delays
    | .iterations_later == 1 and .source == \"$(line_of 'the divide that is delayed')\"))"
}

# record_wrong_path FUNCTION INPUT CALLS: records wrong_paths.c into INPUT.data.
record_wrong_path() { record_work "./wrong_paths $1 $3 $2" -e "$1" --captures "$3" -o "$2.data"; }

# explain_wrong_path FUNCTION INPUT OPTIONS...: explains that into INPUT.json.
explain_wrong_path() {
  local state=(--branch recorded-order)
  if [[ $1 == prefetching ]]; then state+=(--cache cold_lines:dram); fi
  microflow explain -i "$2.data" --json "${state[@]}" "${@:3}" >"$2.json" 2>/dev/null
}

# Prints a jq filter, which lists the statements of an explanation that others contradict.
contradictions() {
  cat <<'END'
. as $all | [
  (.causes[] | select(.description | startswith("cold code"))
    | select($all.state | test("code l1;")) | "cold code, which is in L1"),
  (.causes[] | select(.measured_gain == null) | . as $cause | $all.experiments[]
    | select(.change | test({"cache-miss": "data", layout: "data", mispredict: "predictors"}
      [$cause.kind] // "^$"))
    | select($cause.gain > ([.measured_gain_ci[1], 0] | max) + 0.02
      and $cause.measured_bound == null)
    | "a cause that gains more than an experiment on all of its kind"),
  (.causes | map(.gain) | select(. != (sort | reverse)) | "causes out of order"),
  (.causes[] | select(.kind == "layout") | .struct as $name
    | select($all.structs | all(.name != $name or .touched_size == .size))
    | "a layout with no waste"),
  (select((.model_error // 0 | fabs) > 0.25 and .warnings == []) | "a poor model and no warning")
]
END
}
