# shellcheck shell=bash
# How much explore finds and how soon, beside mutation in the same time.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/solvable.sh
source "$TESTS/lib/solvable.sh"

note_fixture() {
  is_whole "$1" && whole=1 || whole=0
  echo "$whole $(<seconds.txt) $(jq -r '.search | "\(.solved) \(.left_predicted_path)"' paths.json)"
}
for_each_solvable note_fixture >fixtures.txt
column() { cut -d' ' -f"$1" fixtures.txt; }
sum() { awk '{ sum += $1 } END { print sum }'; }
target 'Builds of fixtures with every path found' "$(column 1 | sum)" "x == $(wc -l <fixtures.txt)"
target 'Seconds for the slowest of those builds' "$(column 2 | sort -g | tail -1)" 'x < 2'
target "Solved inputs that left their path, of $(column 3 | sum)" "$(column 4 | sum)" 'x == 0'

# cover OBJECT FUNCTION OPTIONS...
cover() {
  local share='100 * .edges.reached / .edges.total | floor'
  microflow explore -x "$1" -e "${@:2}" --time 60s --json >solver.json
  microflow explore -x "$1" -e "${@:2}" --time 60s --json --search mutation >mutation.json
  show "$2: edges by mutation" "$(jq -r '.edges | "\(.reached) of \(.total)"' mutation.json)"
  show "$2: edges by the solver, in $(jq '.search.duration_ns / 1e8 | round / 10' solver.json) s" \
    "$(jq -r '.edges | "\(.reached) of \(.total)"' solver.json)"
  jq -r '.edges.missed[] | "      \(.source): \(.reason)"' solver.json
  show "$2: solved inputs that left their path" \
    "$(jq -r '.search | "\(.left_predicted_path) of \(.solved)"' solver.json)"
  target "$2: percent of edges" "$(jq "$share" solver.json)" 'x >= 90'
}
redis=$(realpath "$(command -v redis-server)")
sqlite=$(realpath "$(gcc -print-file-name=libsqlite3.so)")
cover "$redis" string2ll --seed arg0='"123"' --seed arg1=3
cover "$redis" stringmatchlen --seed arg0=key --seed arg1=3 --seed arg2=key --seed arg3=3
cover "$sqlite" sqlite3_complete --seed 'arg0=SELECT 1;'
# This one calls strcspn, whose pcmpistri is approximated.
microflow explore -x "$sqlite" -e sqlite3_strglob --time 10s --json >solver.json
show 'sqlite3_strglob: solved inputs that left their path' \
  "$(jq -r '.search | "\(.left_predicted_path) of \(.solved)"' solver.json)"

compile unruly.c -g
# slowest FUNCTION OPTIONS...
slowest() {
  microflow explore -x ./unruly -e "$@" --slowest --time 10s --json >slowest.json
  # A seed under the timer's resolution counts as that long.
  target "$1: the slowest input's time over the seed's" "$(jq '.paths[0].latency_ns /
    (first(.paths[] | select(.seed)).latency_ns // .timer_resolution_ns) | floor' slowest.json)" \
    'x >= 10'
}
slowest insertion_sort --seed "values=$(seq -s, 64)" --seed count=64
slowest matches --seed pattern=hello --seed text=hello

command time -f '%e %M' -o usage.txt perf-microflow explore -x ./unruly -e forty_branches \
  --time 30s --json >many.json
read -r seconds kilobytes <usage.txt
show '2^40 paths: those found in 30 s' "$(jq .search.paths many.json)"
target '2^40 paths: seconds until it has ended' "$seconds" 'x < 33'
target '2^40 paths: peak memory in MB' $((kilobytes / 1024)) 'x < 2000'
