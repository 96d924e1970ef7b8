# shellcheck shell=bash disable=SC2154 # programs.sh and redis.sh set the variables
# Real programs under load, each with one rare cause of slow requests. Needs programs.sh.
#
# `fault_NAME` is like `load_NAME`. It also sets $right, a jq filter that is true of a finding which
# names the fault.
# shellcheck disable=SC2034 # the caller reads $right and $subject

# every SECONDS COMMAND...
every() { while sleep "$1"; do "${@:2}"; done; }

# Ten clients GET as fast as they can.
busy_redis() {
  start_redis
  started+=("$redis_pid")
  subject=$redis_pid
  fill_redis 200000 0
  in_background redis-benchmark -h 127.0.0.1 -p "$redis_port" -q -l -c 10 -r 200000 \
    get key:__rand_int__
  wait_until has_redis_clients 10
}

fault_redis() {
  busy_redis
  in_background every 1 redis keys 'none*'
  right='.cause == "on-cpu" and any(.function, .callers[]; . == "keysCommand")'
}

# The target is the postmaster. Every two seconds, a session holds one branch's row for 100 ms.
fault_postgres() {
  load_postgres
  subject=$(head -n 1 cluster/data/postmaster.pid)
  in_background every 2 "$postgres_bin/psql" --no-psqlrc --quiet --command BEGIN \
    --command 'UPDATE pgbench_branches SET bbalance = 0 WHERE bid = 1' \
    --command '\! sleep 0.1' --command COMMIT
  right='.cause == "blocked" and any(.function, .callers[]; test("Lock|ProcSleep"))'
}

# One connection fetches 1 kB as fast as it can, and once a second another fetches 1 MB compressed.
fault_nginx() {
  load_nginx
  seq 160000 >site/large.html
  in_background every 1 fetch_compressed /large.html
  right='.cause == "on-cpu" and any(.function, .callers[]; test("deflate"))'
}
fetch_compressed() {
  {
    printf 'GET %s HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n' "$1"
    printf 'Connection: close\r\n\r\n'
    cat <&1 >/dev/null
  } 1<>"/dev/tcp/127.0.0.1/$port"
}

# With this setting, SQLite syncs only when it checkpoints, which it does every 1,000 pages.
fault_sqlite() {
  SYNCHRONOUS=NORMAL load_sqlite
  right='any(.function, .callers[], .culprit // ""; test("heckpoint"))'
}

fault_inlined() {
  compile rare_path.c -g
  in_background ./rare_path inlined
  subject=${started[-1]}
  right='.cause == "on-cpu" and .function == "rebuild_index" and (.source | test("rare_path.c"))'
}
