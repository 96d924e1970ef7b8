# shellcheck shell=bash
# The tracer beside trap-flag stepping, on the same calls in the same run.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

# compare CALLS
compare() {
  "$BUILD/compare-traces" microflow.data "$1" >traces.txt || true
  while read -r name _ calls _ agreed _ instructions _ copying _ stepping; do
    target "$name: calls that differ, of $calls with $instructions instructions" \
      $((calls - agreed)) 'x == 0'
    target "$name: times faster than stepping" "$(calculate "$stepping / $copying")" 'x >= 30'
  done <traces.txt
  [[ -s traces.txt ]]
}

compile workloads.cpp -lsqlite3
for name in multiply branchy; do
  record_work "./workloads $name 0.3" -e $name
  compare 30
done
compile strings.c -Wl,-z,now
record_work './strings 400' -e uses_strings sorts_and_prints
compare 100

start_redis
fill_redis 0 200000
start_load 200000 zrank ranking member:__rand_int__
microflow record -p "$redis_pid" -e zsetRank -d 5s --budget off 2>/dev/null
stop_load
stop_redis
compare 2000
