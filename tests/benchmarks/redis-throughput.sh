# shellcheck shell=bash
# What Redis's clients lose while dictFind is recorded with the default settings.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
# shellcheck source=../bench.sh
source "$TESTS/bench.sh"
# shellcheck source=../redis.sh
source "$TESTS/redis.sh"
need_privilege

start_redis
fill_redis 500000 0

# Prints requests a second, then p99 and p99.9 in milliseconds.
measure() {
  redis-benchmark -h 127.0.0.1 -p "$redis_port" -n 100000 -c 10 -r 500000 --precision 3 \
    get key:__rand_int__ | tr '\r' '\n' | awk '
      /% <= .*cumulative/ && !done { if (!p999 && $1 + 0 >= 99.9) p999 = $3 }
      /Cumulative distribution/ { done = 1 }
      /throughput summary/ { rate = $3 }
      /avg +min +p50/ { getline; print rate, $5, p999 }'
}
while_recorded() {
  start_recorder -p "$redis_pid" -e dictFind -d 60s
  measure
  stop_recorder
}

for pair in $(seq "${PAIRS:-40}"); do
  if ((pair % 2 == 0)); then measure >>without.txt; fi
  while_recorded >>with.txt
  if ((pair % 2 == 1)); then measure >>without.txt; fi
done
stop_redis

paste -d ' ' without.txt with.txt | awk '{ print 100 * (1 - $4 / $1) }' | sort -g >loss.txt
target 'median loss of throughput, %' "$(calculate "$(median <loss.txt)")" 'x <= 2'
show 'its quartiles, %' "$(awk '{ v[NR] = $1 } END { printf "%.1f %.1f", v[int(NR / 4) + 1], v[int(3 * NR / 4)] }' loss.txt)"
both() { echo "$(cut -d ' ' -f "$1" without.txt | median) $(cut -d ' ' -f "$1" with.txt | median)"; }
show 'requests a second, without and with' "$(both 1)"
show "clients' p99 in ms, without and with" "$(both 2)"
show "clients' p99.9 in ms, without and with" "$(both 3)"
all_met
