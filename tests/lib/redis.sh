# shellcheck shell=bash
# A Redis of our own, run from a copy of Debian's binary so that the copy can be taken away.

redis() { redis-cli -h 127.0.0.1 -p "$redis_port" "$@"; }

is_our_redis_up() {
  [[ $(redis info server 2>/dev/null) == *"process_id:$redis_pid"$'\r'* ]] ||
    ! kill -0 "$redis_pid" 2>/dev/null
}

start_redis() {
  cp "$(realpath "$(command -v redis-server)")" redis-server
  for _ in 1 2 3 4 5; do
    redis_port=$((20000 + RANDOM % 10000))
    ./redis-server --bind 127.0.0.1 --port "$redis_port" --save '' >redis.log &
    redis_pid=$!
    wait_until is_our_redis_up
    if kill -0 "$redis_pid" 2>/dev/null; then return; fi
  done
  fail "Redis did not start: $(cat redis.log)"
}

# fill_redis KEYS MEMBERS: adds that many keys, and members of a sorted set. They are numbered as
# redis-benchmark's __rand_int__ is.
fill_redis() {
  awk -v keys="$1" -v members="$2" 'BEGIN {
    srand(1)
    for (i = 0; i < keys; i++) printf "SET key:%012d %0200d\n", i, i
    for (i = 0; i < members; i++) printf "ZADD ranking %d member:%012d\n", rand() * 1e9, i
  }' | redis --pipe >/dev/null
}

# start_load RANGE COMMAND...: ten clients repeat the command, with __rand_int__ below RANGE.
start_load() {
  timeout 600 redis-benchmark -h 127.0.0.1 -p "$redis_port" -n 100000000 -c 10 -q -r "$@" \
    >/dev/null &
  load_pid=$!
  wait_until has_load
}
has_load() { (($(redis client list | wc -l) > 10)); }
stop_load() {
  kill "$load_pid"
  wait "$load_pid" || true
}

stop_redis() {
  kill "$redis_pid"
  wait "$redis_pid" || true
  rm redis-server
}

# corrupt_key FILE PREFIX: changes the key of one verified call, and prints the call's ID.
corrupt_key() {
  sqlite3 "$1" "
    CREATE TEMP TABLE victim AS
      SELECT call, slot FROM call_buffers JOIN calls ON id = call
      WHERE status = 'verified' AND instr(at_entry, CAST('$2' AS BLOB)) = 33 LIMIT 1;
    UPDATE call_buffers
      SET at_entry = CAST(substr(at_entry, 1, 32) || 'X' || substr(at_entry, 34) AS BLOB)
      WHERE (call, slot) IN victim;
    SELECT call FROM victim;"
}
