# shellcheck shell=bash
# For benchmarks. A missed target is printed and fails the benchmark at its end.

misses=0

median() {
  sort -g | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

calculate() { awk "BEGIN { printf \"%.4g\n\", $1 }"; }

# show LABEL VALUE
show() { printf '  %-68s %12s\n' "$1" "$2"; }

# target LABEL VALUE CONDITION, where the condition is on x
target() {
  local verdict=met
  if ! awk -v x="$2" "BEGIN { exit !(x == x + 0 && ($3)) }"; then
    verdict=MISSED
    misses=$((misses + 1))
  fi
  printf '  %-68s %12s  %s: %s\n' "$1" "$2" "$verdict" "$3"
}

all_met() { exit $((misses > 0)); }
