# shellcheck shell=bash
# How often `diff` raises a false alarm. One recording is replayed again and again, and each replay
# is compared with the one before it.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

compile workloads.cpp -g -lsqlite3
diffs=${DIFFS:-40}

count() { jq -s "map(select(.comparisons | $1)) | length * 40 / $diffs" diffs.json; }

# One workload is bound by the core, and the other by memory.
for name in ${WORKLOADS:-multiply look_up}; do
  record_work "./workloads $name 1" -e "$name" --captures 500
  rm -f diffs.json
  microflow replay -o new.data >/dev/null
  for ((round = 0; round < diffs; ++round)); do
    microflow replay -o new.data >/dev/null
    microflow diff new.data.old new.data --json >>diffs.json 2>/dev/null
  done
  target "$name: of 40 diffs, those with a change in any scenario" \
    "$(count 'any(.verdict | test("slower|faster|mixed"))')" 'x <= 5'
  for scenario in best recorded-order fitted adverse; do
    same=$(count "any(.scenario == \"$scenario\" and .verdict == \"same\")")
    if [[ $scenario == recorded-order ]]; then
      target "$name: of 40 diffs, those with $scenario the same" "$same" 'x >= 20'
    else
      show "$name: of 40 diffs, those with $scenario the same" "$same"
    fi
  done
  show "$name: those across a change of clock speed" \
    "$(jq -s 'map(select(.warnings | any(test("GHz")))) | length' diffs.json)"
done
