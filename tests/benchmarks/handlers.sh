# shellcheck shell=bash
# Two servers' request handlers, held for a minute with the default budget and pause.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
# shellcheck source=../lib/programs.sh
source "$TESTS/lib/programs.sh"
need_privilege
trap 'stop_programs; kill_own_jobs' EXIT

# Each of these puts the server under load for that many seconds, and prints its clients' p99 and
# p99.9 in microseconds.
nginx_clients() {
  echo 'done = function(_, times) print("tail", times:percentile(99), times:percentile(99.9)) end' \
    >tail.lua
  wrk --threads 1 --connections 1 --duration "$1" --script tail.lua \
    "http://127.0.0.1:$port/page.html" | awk '$1 == "tail" { print $2, $3 }'
}
postgres_clients() {
  rm -f times.*
  "$postgres_bin/pgbench" --no-vacuum --client=2 --rate=600 --time="$1" --log --log-prefix=times \
    >>programs.log 2>&1
  # A transaction's latency, less the time for which pgbench itself was late in starting it.
  awk '{ print $3 - $7 }' times.* | sort -n |
    awk '{ v[NR] = $1 } END { print v[int(NR * 0.99)], v[int(NR * 0.999)] }'
}

# hold_handler PROGRAM FUNCTION
hold_handler() {
  "load_$1"
  # The usual clients give way to ones that time their requests.
  kill -KILL "${started[-1]}"
  wait "${started[-1]}" 2>/dev/null || true
  unset 'started[-1]'
  show "$1: clients' p99 and p99.9 unrecorded, µs" "$("$1_clients" 60)"
  "$1_clients" 61 >recorded.txt &
  local clients=$!
  if [[ $1 == postgres ]]; then wait_until find_busy_backend; fi
  microflow record -p "$subject" -e "$2" -d 60s --capture auto 2>record.err
  wait $clients
  stop_programs
  show "$1: the same while it is recorded" "$(cat recorded.txt)"
  microflow replay --scenario recorded-order --json | jq '.functions[0]' >replay.json
  show "$2: calls held" "$(jq .captured replay.json)"
  target "$2: calls verified" "$(jq .verified replay.json)" 'x >= 300'
  target "$2: median pause, ms" \
    "$(calculate "$(microflow report --json | jq '.functions[0].pause_ns.p50') / 1e6")" 'x < 1'
  show "$2: p50 of kernel, user and replayed time, ns" "$(jq -r '[.production.kernel_ns,
    .production.user_latency_ns, .scenarios[].latency_ns | .p50 | tostring] | join(" ")' \
    replay.json)"
}

hold_handler nginx ngx_http_process_request
target "nginx: error of the replayed time against production's user time, %" \
  "$(jq '100 * (.scenarios[].latency_ns.p50 / .production.user_latency_ns.p50 - 1) | round' \
    replay.json)" 'x >= -30 && x <= 30'
hold_handler postgres PortalRun
