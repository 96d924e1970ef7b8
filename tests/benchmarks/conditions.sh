# shellcheck shell=bash
# Each condition, on a function whose cost under it is known.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

compile workloads.cpp -g -lsqlite3

record_workload() { record_work "./workloads $1 1.5" -e "$1" --captures 1000; }
# custom OPTIONS...: sets p50, low, high and cycle.
custom() {
  read -r p50 low high cycle < <(microflow replay -r "${runs:-5}" --json "$@" |
    jq -r '.estimated_ns_per_cycle as $cycle
      | .functions[0].scenarios.custom | [.latency_ns.p50, .ci_ns.p50[], $cycle] | @tsv')
}

record_workload chase
declare -A medians lows highs
for level in l1 l2 l3 dram l1=50%; do
  runs=12 custom --cache $level
  medians[$level]=$p50 lows[$level]=$low highs[$level]=$high
  show "chase, --cache $level: p50 and its interval, ns" "$p50 $low $high"
done
target 'gap from the interval of l1 to that of l2, ns' "$(calculate "${lows[l2]} - ${highs[l1]}")" \
  'x > 0'
target 'gap from the interval of l2 to that of dram, ns' \
  "$(calculate "${lows[dram]} - ${highs[l2]}")" 'x > 0'
target 'dram / l1' "$(calculate "${medians[dram]} / ${medians[l1]}")" 'x >= 10'
target 'where the 50% mix lies, from l1 to dram' \
  "$(calculate "(${medians[l1=50%]} - ${medians[l1]}) / (${medians[dram]} - ${medians[l1]})")" \
  'x > 0.2 && x < 0.8'

for name in branchy branch_free; do
  record_workload $name
  for _ in 1 2 3 4 5; do
    custom --branch trained --set arg1=256
    trained=$(calculate "$p50 / $cycle")
    custom --branch shuffled --set arg1=256
    echo "$trained $(calculate "$p50 / $cycle")" >>$name.txt
  done
done
each() { awk "{ print $2 }" "$1.txt" | median; }
show 'branchy: cycles when trained and when shuffled' "$(each branchy "\$1") $(each branchy "\$2")"
# Half of its 256 branches are mispredicted.
target 'cycles for one misprediction' "$(each branchy "(\$2 - \$1) / 128")" 'x >= 10 && x <= 30'
target 'branch_free: shuffled / trained' "$(each branch_free "\$2 / \$1")" 'x > 0.95 && x < 1.05'
# A single call, whose branches the predictors would otherwise learn from one run to the next.
record_workload branchy
call=$(microflow report --calls --json |
  jq 'first(.calls[] | select(.status == "verified")).call_id')
runs=25 custom --call "$call" --branch trained
trained=$(calculate "$p50 / $cycle")
runs=25 custom --call "$call" --branch cold
target 'one call with --branch cold: cycles for each of 512 mispredictions' \
  "$(calculate "($p50 / $cycle - $trained) / 512")" 'x >= 10 && x <= 30'

record_workload multiply
custom --set count=2000
target 'cycles for each dependent imul' "$(calculate "$p50 / $cycle / 2000")" 'x > 2.85 && x < 3.15'
record_workload multiply_32_times
custom --mode latency
alone=$p50
custom --mode throughput
show '32 dependent imuls: ns alone and back to back' "$alone $p50"
target 'back to back, cycles for each imul' "$(calculate "$p50 / $cycle / 32")" 'x < 2.5'
