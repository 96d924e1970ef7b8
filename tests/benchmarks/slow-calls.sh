# shellcheck shell=bash
# Slow calls that change their data: Redis under SET, with one command in 5,000 a SUNIONSTORE.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

read -ra flags <<<"${SLOW_CALL_FLAGS:---budget 10%}"
start_redis
for set in a b; do seq -f "SADD $set $set:%g" 1000 | redis >/dev/null; done
# redis-cli waits for each reply before it sends the next command.
awk 'BEGIN {
  while (1) print ++n % 5000 ? "SET key:" int(rand() * 100000) " value" : "SUNIONSTORE both a b"
}' | redis >/dev/null 2>&1 &

microflow record -p "$redis_pid" -e call -d 60s --tail 300us --capture auto "${flags[@]}" \
  2>record.err
stop_redis
microflow report --calls --json |
  jq '[.calls[] | select(.origin == "tail" and .status == "verified" and .pause_ns)]' >slow.json
show 'flags' "${flags[*]}"
target 'verified slow calls in a minute' "$(jq length slow.json)" 'x >= 10'
show 'their median pause, ms' \
  "$(calculate "$(jq '.[].pause_ns' slow.json | median) / 1e6")"
for call in $(jq '.[:10][].call_id' slow.json); do
  microflow replay --call "$call" --json | jq -r '.functions[0].tail_verdict.kind'
done >verdicts.txt
target "of ten of them, those that replay puts down to their input" \
  "$(grep -c input verdicts.txt)" 'x >= 9'
