# shellcheck shell=bash
# For tests and benchmarks of `explain`, on fixtures/bottlenecks.c.

# Without errno, a square root is one instruction.
compile_bottlenecks() { compile bottlenecks.c -fno-math-errno "$@"; }

# line_of COMMENT: prints "bottlenecks.c:LINE".
line_of() {
  echo "bottlenecks.c:$(grep -n -- "// $1\$" "$TESTS/fixtures/bottlenecks.c" | cut -d : -f 1)"
}

# check_explain FILTER [OPTIONS...]: leaves the document in explain.json.
check_explain() {
  microflow explain --json --wait off "${@:2}" >explain.json
  check explain.json "$1"
}

# These two print filters, which say that the culprit of a stall is named.
branch_waits_for_miss() {
  echo ".stalls | any(.source == \"$(line_of 'the branch that waits')\" and (.root
    | .kind == \"cache-miss\" and .source == \"$(line_of 'the miss that the branch waits for')\"))"
}
delays_next_iteration() {
  echo ".causes | any(.kind == \"port\"
    and .source == \"$(line_of 'the roots that hold the divider')\" and (.delays
    | .iterations_later == 1 and .source == \"$(line_of 'the divide that is delayed')\"))"
}
