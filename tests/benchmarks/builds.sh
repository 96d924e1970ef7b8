# shellcheck shell=bash
# What replay --binary finds, what it wrongly finds, and how well it predicts the new build.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

build() {
  compile "$2" -g "${@:3}"
  mv "${2%.*}" "$1"
}
try() { microflow replay --json --binary "$@" >replay.json || true; }
# verdicts COUNT BUILD: the verdict of `fitted` and the seconds taken, each time.
verdicts() {
  for _ in $(seq "$1"); do
    local began=$EPOCHREALTIME
    try "$2" --scenario fitted
    echo "$(jq -r '.functions[0].scenarios.fitted.comparison.verdict' replay.json)" \
      "$(calculate "$EPOCHREALTIME - $began")"
  done
}

build recorded rebuilt.c -DROUNDS=5000
record_work './recorded 1000 3000' -e handle --captures 1000
# Add enough rounds, at three cycles each, to make the function 3% slower.
try recorded --scenario fitted
rounds=$(jq '5000 + 0.03 * .functions[0].scenarios.fitted.baseline_ns.p50
  / (3 * .estimated_ns_per_cycle) | round' replay.json)
build slower rebuilt.c -DROUNDS="$rounds"
verdicts 10 slower >slower.txt
target 'a slowdown of 3% is called slower, of 10' \
  "$(grep -c slower slower.txt || true)" 'x >= 9'
target 'seconds for the longest of those 10' "$(cut -d ' ' -f 2 slower.txt | sort -g | tail -n 1)" \
  'x < 20'
build rebuilt_alike rebuilt.c -DROUNDS=5000 -Wl,--build-id=uuid
verdicts 20 rebuilt_alike >alike.txt
target 'a rebuild is called slower, faster or mixed, of 20' \
  "$(grep -cE 'slower|faster|mixed' alike.txt || true)" 'x <= 3'

build rarely rebuilt.c -DROUNDS=5000 -DSLOW_RARELY
try rarely
target 'with 2% of the inputs slower, so is p99 of fitted' "$(jq '.functions[0].scenarios.fitted
  | if .comparison.quantiles.p99.verdict == "slower" then 1 else 0 end' replay.json)" 'x == 1'
show 'inputs listed, and those of them that are planted' "$(jq -r '.functions[0].slower_calls
  | "\(length) \(map(select(.args.key % 50 == 0)) | length)"' replay.json)"

build old workloads.cpp -lsqlite3
build new workloads.cpp -lsqlite3 -DCHANGED
for name in chase branchy; do
  ./new $name 2 >/dev/null
  own=$(median <own.ns)
  start_target ./old $name 5
  begin_work
  microflow record -p "$target" -e $name -d 4s --captures 600 2>/dev/null
  await_work
  stop_target
  try new
  error_of() {
    jq ".functions[0].scenarios.$1.latency_ns.p50 / $own * 100 - 100 | round" replay.json
  }
  target "$name: fitted against the new build's own $own ns, %" "$(error_of fitted)" \
    'x >= -25 && x <= 25'
  show "$name: the hot loop against the same, %" "$(error_of best)"
done

build libraries_1 libraries.cpp -O1
build libraries_3 libraries.cpp -O3
record_work ./libraries_1 -e 'look_up_*'
try libraries_3 --scenario best
target 'stb and nlohmann-json at -O3, of the calls that verify at -O1' \
  "$(jq '.functions | (map(.new_verified) | add) / (map(.verified) | add)' replay.json)" 'x == 1'

# gates COUNT BUILD: the result of the default gate and the seconds taken, each time.
gates() {
  for _ in $(seq "$1"); do
    local began=$EPOCHREALTIME
    try "$2" --fail-above 5%
    echo "$(jq -r .gate.result replay.json) $(calculate "$EPOCHREALTIME - $began")"
  done
}
count=${GATES:-20}
record_work './recorded 1000 3000' -e handle --captures 1000
gates "$count" recorded >same.txt
target "the same binary passes --fail-above 5%, of $count" "$(grep -c pass same.txt || true)" \
  "x >= 0.9 * $count"
target 'seconds for the longest of those' "$(cut -d ' ' -f 2 same.txt | sort -g | tail -n 1)" \
  'x < 60'
build tenth rebuilt.c -DROUNDS=$((5000 + (rounds - 5000) * 10 / 3))
gates "$count" tenth >tenth.txt
target "a slowdown of 10% passes, of $count" "$(grep -c pass tenth.txt || true)" 'x == 0'
