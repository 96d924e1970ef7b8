# shellcheck shell=bash
# Prints a benchmark's figures. tests/run collects the missed targets in the file $MISSES, and
# lists them when all benchmarks have run.

median() {
  sort -g | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

calculate() { awk "BEGIN { printf \"%.4g\n\", $1 }"; }

# show LABEL VALUE: prints a figure that has no target.
show() { printf '  %-68s %12s\n' "$1" "$2"; }

# target LABEL VALUE CONDITION: prints a figure beside its target, which is an awk condition on x.
# A value that is not a number is a miss. The label should make sense alone, in the list of misses.
target() {
  local verdict=met
  if ! awk -v x="$2" "BEGIN { exit !(x == x + 0 && ($3)) }"; then
    verdict=MISSED
    printf '%s\t%s\t%s\n' "$1" "${2:-none}" "$3" >>"$MISSES"
  fi
  printf '  %-68s %12s  %s: %s\n' "$1" "$2" "$verdict" "$3"
}
