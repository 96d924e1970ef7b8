# shellcheck shell=bash
# What Redis's clients lose while dictFind is recorded under the default budget.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

start_redis
fill_redis 500000 0
# Left to the scheduler, the two share a CPU now and then, which swamps a loss of 2%.
taskset --all-tasks --cpu-list --pid 0 "$redis_pid" >/dev/null

# Prints requests a second, then p99 and p99.9 in milliseconds.
measure() {
  taskset --cpu-list 1 redis-benchmark -h 127.0.0.1 -p "$redis_port" -n 50000 -c 10 -r 500000 \
    --precision 3 get key:__rand_int__ | tr '\r' '\n' | awk '
      /% <= .*cumulative/ && !done { if (!p999 && $1 + 0 >= 99.9) p999 = $3 }
      /Cumulative distribution/ { done = 1 }
      /throughput summary/ { rate = $3 }
      /avg +min +p50/ { getline; print rate, $5, p999 }'
}
# run_as none|live|without: the recorder runs as for a ten-minute recording.
run_as() {
  if [[ $1 != without ]]; then start_recorder -p "$redis_pid" -e dictFind -d 10m --capture "$1"; fi
  measure >>"$1.txt"
  if [[ $1 != without ]]; then stop_recorder; fi
}

for _ in $(seq "${PAIRS:-60}"); do
  for mode in $(shuf -e without none live); do run_as "$mode"; done
done

# A whole five-second recording, start-up included, while the client leaves no CPU idle.
taskset --cpu-list 1 redis-benchmark -h 127.0.0.1 -p "$redis_port" -l -q -c 50 -n 100000000 \
  -r 500000 get key:__rand_int__ >/dev/null 2>&1 &
served() { redis info stats | awk -F '[:\r]' '$1 == "total_commands_processed" { print $2 }'; }
rate_during() {
  local before began=$EPOCHREALTIME
  before=$(served)
  "$@"
  calculate "($(served) - $before) / ($EPOCHREALTIME - $began)"
}
before=$(rate_during sleep 2)
for _ in $(seq "${SHORT_RUNS:-20}"); do
  during=$(rate_during microflow record -p "$redis_pid" -e dictFind -d 5s 2>/dev/null)
  after=$(rate_during sleep 2)
  calculate "100 * (1 - 2 * $during / ($before + $after))" >>short-loss.txt
  microflow report --json | jq '.functions[0].verified' >>short-verified.txt
  before=$after
done
stop_redis
target 'five seconds with no idle CPU: median loss of throughput, %' \
  "$(median <short-loss.txt)" 'x <= 3'
target 'five seconds with no idle CPU: calls verified' "$(median <short-verified.txt)" 'x >= 500'

medians() { for column in 1 2 3; do cut -d ' ' -f $column "$1.txt" | median; done | xargs; }
show 'unrecorded: requests a second, p99 and p99.9 in ms' "$(medians without)"
for mode in none live; do
  paste -d ' ' without.txt $mode.txt | awk '{ print 100 * (1 - $4 / $1) }' | sort -g >loss.txt
  target "--capture $mode: median loss of throughput, %" "$(calculate "$(median <loss.txt)")" \
    'x <= 2'
  show "--capture $mode: its 95% interval, %" "$(awk '{ v[NR] = $1 } END {
    k = int(NR / 2 - 0.98 * sqrt(NR)); printf "%.1f %.1f", v[k], v[NR + 1 - k] }' loss.txt)"
  show "--capture $mode: requests a second, p99 and p99.9 in ms" "$(medians $mode)"
done
