# shellcheck shell=bash
# Functions that live capture cannot replay, held with the default --max-pause.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
# shellcheck source=../bench.sh
source "$TESTS/bench.sh"
# shellcheck source=../redis.sh
source "$TESTS/redis.sh"
need_privilege

# hold_calls PID FUNCTION
hold_calls() {
  microflow record -p "$1" -e "$2" --capture hold --captures 500 --budget 30% -d 8s 2>/dev/null
  microflow report --json >report.json
  target "$2: calls held" "$(jq '.functions[0].captured' report.json)" 'x == 500'
  target "$2: verified in replay" "$(microflow replay --json | jq '.functions[0].verified')" 'x >= 495'
  target "$2: median pause, ms" "$(calculate "$(jq '.functions[0].pause_ns.p50' report.json) / 1e6")" 'x < 1'
  show "$2: longest pause, ms" "$(calculate "$(jq '.functions[0].pause_ns.max' report.json) / 1e6")"
}

start_redis
fill_redis 500000 200000
start_load 100000000 set key:__rand_int__ value
hold_calls "$redis_pid" dictAddRaw
stop_load
start_load 200000 zrank ranking member:__rand_int__
hold_calls "$redis_pid" zslGetRank
stop_load
stop_redis

compile mutating.cpp -g
start_target ./mutating
begin_work
hold_calls "$target" insert
begin_work
stop_target

start_target ./mutating slow
begin_work
microflow record -p "$target" -e touches_much --capture hold --budget off -d 3s 2>/dev/null
microflow report --json >report.json
target 'a call that needs 3,000 pages: share let go' \
  "$(jq '.functions[0] | .excluded["not-captured"] / .captured' report.json)" 'x == 1'
target 'its median pause, ms' "$(calculate "$(jq '.functions[0].pause_ns.p50' report.json) / 1e6")" 'x <= 2'
begin_work
stop_target
all_met
