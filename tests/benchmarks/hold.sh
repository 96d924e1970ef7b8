# shellcheck shell=bash
# Functions that live capture cannot replay, held with the default --max-pause.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

# hold_calls PID FUNCTION LABEL target|show
hold_calls() {
  microflow record -p "$1" -e "$2" --capture hold --captures 500 --budget 30% -d 12s 2>/dev/null
  microflow report --json >report.json
  pause() { calculate "$(jq ".functions[0].pause_ns.$1" report.json) / 1e6"; }
  "$4" "$3: calls held" "$(jq '.functions[0].captured' report.json)" 'x == 500'
  "$4" "$3: verified" "$(microflow replay --json | jq '.functions[0].verified')" 'x >= 495'
  "$4" "$3: median pause, ms" "$(pause p50)" 'x < 1'
  show "$3: longest pause, ms" "$(pause max)"
  show "$3: pages a call" \
    "$(sqlite3 microflow.data 'SELECT ((SELECT count(*) FROM call_pages) +
      (SELECT coalesce(sum(page_count), 0) FROM call_lines)) / count(*) FROM calls')"
}

start_redis
fill_redis 500000 0
start_load 100000000 set key:__rand_int__ value
hold_calls "$redis_pid" dictAddRaw dictAddRaw target
stop_load
compile mutating.cpp -g
# A pause grows with the pages that a call touches. The larger std::map has no target.
for pair in 10000:target 200000:show; do
  size=${pair%:*}
  fill_redis 0 "$size"
  start_load "$size" zrank ranking member:__rand_int__
  hold_calls "$redis_pid" zslGetRank "zslGetRank among $size" target
  stop_load

  start_target ./mutating plain "$size"
  begin_work
  hold_calls "$target" insert "std::map insert, up to $size" "${pair#*:}"
  begin_work
  stop_target
done
stop_redis

start_target ./mutating slow
begin_work
microflow record -p "$target" -e touches_much --capture hold --budget off -d 3s 2>/dev/null
microflow report --json >report.json
target 'a call that needs 3,000 pages: share let go' \
  "$(jq '.functions[0] | .excluded["not-captured"] / .captured' report.json)" 'x == 1'
target 'a call that needs 3,000 pages: median pause, ms' \
  "$(microflow report --calls --json | jq '.calls[].pause_ns / 1e6' | median)" 'x > 0 && x <= 2'
begin_work
stop_target
