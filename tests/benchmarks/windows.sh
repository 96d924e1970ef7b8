# shellcheck shell=bash
# Probing only part of the time must not change the recorded share of slow calls, in a mix of 5
# microseconds and 5 milliseconds.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

compile mix.c
for _ in $(seq 20); do
  start_target ./mix 6
  start_recorder -p "$target" -e work --capture none --max-probed 18% --budget 5%
  begin_work
  sleep 6
  await_work
  stop_recorder
  stop_target
  own=$(awk '$1 == "share" { print $2 }' target.out)
  # Wilson's interval.
  microflow report --json | jq -r --argjson own "$own" '.functions[0]
    | ([.histogram[] | select(.from_ns >= 2e6) | .share] | add // 0) as $share
    | .effective_calls as $n | (3.8416 / $n) as $k
    | (($share + $k / 2) / (1 + $k)) as $middle
    | (1.96 * ($share * (1 - $share) / $n + $k / (4 * $n) | sqrt) / (1 + $k)) as $reach
    | [(if ($own - $middle | fabs) <= $reach then 1 else 0 end), $share / $own,
       .probed_time_fraction, .outlasted] | @tsv' >>runs.tsv
done
total() { awk -v column="$1" '{ sum += $column } END { print sum }' runs.tsv; }
target 'most of the time probed in any run' \
  "$(calculate "$(cut -f 3 runs.tsv | sort -g | tail -n 1)")" 'x < 0.2'
target "runs of 20 whose 95% interval covers the program's own share" "$(total 1)" 'x >= 16'
show 'mean of recorded share / own share' "$(calculate "$(total 2) / 20")"
show 'calls that outlasted their window' "$(total 4)"
