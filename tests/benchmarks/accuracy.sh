# shellcheck shell=bash
# Our latencies divided by those that the program measures itself with no probe attached, for a
# function that takes either 4 or 20 microseconds.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

compile two_modes.c
turns=$(./two_modes)

for _ in 1 2 3 4 5; do
  read -r _ own_p50 own_p90 < <(./two_modes "$turns" | grep own)
  record_work "./two_modes $turns" -e work
  microflow report --json >report.json
  began=$EPOCHREALTIME
  microflow replay --json >replay.json
  calculate "$EPOCHREALTIME - $began" >>seconds.txt
  jq '.functions[0].verified' replay.json >>verified.txt
  echo "$own_p50" >>own.txt

  ratios="\"\(.p50 / $own_p50) \(.p90 / $own_p90)\""
  jq -r ".functions[0].latency_ns | $ratios" report.json >>recorded.txt
  for scenario in recorded-order best; do
    jq -r ".functions[0].scenarios[\"$scenario\"].latency_ns | $ratios" replay.json >>$scenario.txt
  done

  bpftrace -q -c "./two_modes $turns" -e '
    uprobe:./two_modes:work { @began[tid] = nsecs }
    uretprobe:./two_modes:work { printf("took %d\n", nsecs - @began[tid]) }' 2>/dev/null |
    awk -v own="$own_p50" '$1 == "took" { print $2 / own }' | median >>bpftrace.txt
done

show "the program's own p50, ns" "$(median <own.txt)"
for source in recorded recorded-order best; do
  target "$source p50 / own" "$(cut -d ' ' -f 1 $source.txt | median)" 'x > 0.9 && x < 1.1'
  target "$source p90 / own" "$(cut -d ' ' -f 2 $source.txt | median)" 'x > 0.9 && x < 1.1'
done
show 'bpftrace p50 / own' "$(median <bpftrace.txt)"
target 'calls replayed and verified' "$(median <verified.txt)" 'x == 2000'
target 'seconds to replay 2,000 calls' "$(median <seconds.txt)" 'x < 2'

compile counted.c
record_work './counted 100000' -e scale
target 'a function of a nanosecond is called too short to time' \
  "$(microflow report | grep -c 'below the probe floor' || true)" 'x == 1'

"$BUILD/demo/order-book" 60 >demo.out &
wait_for_text $! demo.out ready
microflow record -p $! -e OrderBook::cost_to_buy -d 5s 2>/dev/null
target "share of the demo's captured calls that verify" \
  "$(microflow report --json | jq '.functions[0] | .verified / .captured')" 'x >= 0.9'
