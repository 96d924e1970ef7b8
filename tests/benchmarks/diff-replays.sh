# shellcheck shell=bash
# H35: one recording, replayed again and again. Each replay is compared with the one before it.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
# shellcheck source=../bench.sh
source "$TESTS/bench.sh"
need_privilege

compile workloads.cpp -g -lsqlite3
diffs=${DIFFS:-40}

count() { jq -s "map(select(.comparisons | $1)) | length * 40 / $diffs" diffs.json; }

# One is bound by the core, and one by memory.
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
  target "$name: those with recorded-order the same" \
    "$(count 'any(.scenario == "recorded-order" and .verdict == "same")')" 'x >= 20'
  for scenario in best fitted adverse; do
    show "$name: those with $scenario the same" \
      "$(count "any(.scenario == \"$scenario\" and .verdict == \"same\")")"
  done
  show "$name: those across a change of clock speed" \
    "$(jq -s 'map(select(.warnings | any(test("GHz")))) | length' diffs.json)"
done
all_met
