# shellcheck shell=bash
# Redis with over 500 MB of data: record under load, stop it, take its binary away, replay.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

keys=2000000
members=${MEMBERS:-200000}
start_redis
fill_redis $keys "$members"
target 'data in Redis, MB' \
  "$(redis info memory | awk -F '[:\r]' '$1 == "used_memory" { print $2 / 1e6 }')" 'x >= 500'

# Prints a line whenever Redis is stopped or traced.
watch_redis() {
  while sleep 0.05; do
    grep -E '^State:.[tT]|^TracerPid:.[1-9]' "/proc/$redis_pid/status" || true
  done
}

# With no idle CPU, the default budget allows far fewer than 2,000 captures. redis-throughput.sh
# measures that.
record_under_load() {
  local function=$1
  start_load "${@:2}"
  watch_redis >>stops.txt &
  local watcher=$!
  /usr/bin/time -f %M -o "$function.kb" \
    perf microflow record -p "$redis_pid" -e "$function" -d 8s -o "$function.data" \
    --budget 30% 2>/dev/null
  kill $watcher
  stop_load
}
record_under_load dictFind $keys get key:__rand_int__
record_under_load zsetRank "$members" zrank ranking member:__rand_int__
stop_redis
target 'times Redis was seen stopped or traced' "$(wc -l <stops.txt)" 'x == 0'

for pair in dictFind:key: zsetRank:member:; do
  function=${pair%%:*}
  file=$function.data
  microflow replay -i "$file" --json >replay.json
  show "$function: calls timed" \
    "$(microflow report -i "$file" --json | jq '.functions[0].completed')"
  target "$function: calls captured" "$(jq '.functions[0].captured' replay.json)" 'x == 2000'
  target "$function: calls verified in replay" \
    "$(jq '.functions[0].verified' replay.json)" 'x >= 1980'
  target "$function: distinct results" "$(microflow report -i "$file" --calls --json |
    jq '[.calls[].return] | unique | length')" 'x >= 500'
  target "$function: recording, MB" "$(calculate "$(stat -c %s "$file") / 1e6")" 'x < 5'
  target "$function: recorder's peak memory, MB" \
    "$(calculate "$(cat "$function.kb") * 1024 / 1e6")" 'x < 200'
  show "$function: p50 in production and in each scenario, ns" "$(jq -r '.functions[0] |
    [.production, .scenarios[] | .latency_ns.p50 // "unknown" | tostring] | join(" ")' replay.json)"
  call=$(corrupt_key "$file" "${pair#*:}")
  target "$function: calls that diverge when one key is corrupted" \
    "$(microflow replay -i "$file" --call "$call" --json |
      jq '.functions[0].excluded.diverged')" 'x == 1'
done
