# shellcheck shell=bash disable=SC2016 # jq's variables
# `diff --by` and the other commands on 1,000 simulated hosts, with ten minutes in each recording.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/bench.sh
source "$TESTS/lib/bench.sh"

# measure LABEL ARGUMENTS...: leaves the output in out.json.
measure() {
  /usr/bin/time -f '%e %M' -o cost.txt perf-microflow "${@:2}" >out.json 2>errors.txt ||
    fail "$(cat errors.txt)"
  read -r seconds kilobytes <cost.txt
  megabytes=$(calculate "$kilobytes * 1024 / 1e6")
  show "$1: seconds, MB" "$seconds $megabytes"
}
check_cost() {
  target "$1: seconds" "$seconds" 'x < 60'
  target "$1: MB" "$megabytes" 'x < 500'
}
show_change() {
  show '  p50: the change and its interval' "$(jq -r '.comparisons[0].quantiles.p50
    | [.ratio, .ci[]] | map((. - 1) * 1000 | round / 10 | "\(.)%") | join(" ")' out.json)"
}

"$BUILD/simulate-fleet" upgrade upgrade 1000 600 1.05 1.3 11 &
"$BUILD/simulate-fleet" halves halves 1000 600 1.05 1.3 12
wait $!
for fleet in halves upgrade; do
  echo "  $fleet: $(find $fleet -type f | wc -l) files, $(du -sh $fleet | cut -f 1)"
  measure 'diff --by build' diff $fleet --by build --json
  check_cost "$fleet, by build"
  show_change
  target "$fleet: the 5% regression is found" \
    "$(jq '.comparisons[0].verdict == "slower" | if . then 1 else 0 end' out.json)" 'x == 1'
  measure 'diff --by host' diff $fleet --by host --json
  check_cost "$fleet, by host"
  show_change
  target "$fleet: the host that is 30% slower is found, and no other" \
    "$(jq '.ranking.standing_out == {"host-0007": "slower"} | if . then 1 else 0 end' out.json)" \
    'x == 1'
done

echo '  memory, with 100 files and with 1,000'
for hosts in 'halves/host-00*' halves; do
  measure report report -i "$hosts"
  measure 'query of functions' query -i "$hosts" 'SELECT max(p99_ns) FROM functions'
  measure 'query of the histogram' query -i "$hosts" 'SELECT count(*) FROM histogram'
  measure merge merge "$hosts" -o merged.data
  measure 'report of the merged file' report -i merged.data
done

alarms=0 rounds=40
for ((seed = 100; seed < 100 + rounds; seed++)); do
  rm -rf same
  "$BUILD/simulate-fleet" same halves 50 20 1 1 $seed
  for label in host build; do
    microflow diff same --by $label --json >out.json
    is_true out.json 'all(.comparisons[]; .verdict | IN("same", "inconclusive"))' ||
      alarms=$((alarms + 1))
  done
done
target "false alarms in $((2 * rounds)) comparisons of 50 equal hosts" $alarms 'x <= 8'
