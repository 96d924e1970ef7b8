# shellcheck shell=bash
# Debian's own builds of real programs, each under a steady load. Needs common.sh and redis.sh.
#
# `load_NAME` starts one in the current directory, and sets $subject to the process to record.
# `stop_programs` ends everything that it started. Servers listen on 127.0.0.1 only.

started=()

# Lines of "PROGRAM FUNCTION". To add a function, add a line. A new program needs a load_PROGRAM.
census_functions() {
  cat <<'END'
redis readQueryFromClient
redis processCommand
redis setCommand
redis zaddCommand
redis getCommand
redis dictFind
postgres PortalRun
postgres standard_planner
postgres raw_parser
postgres heap_update
postgres _bt_search
postgres XLogInsert
nginx ngx_http_process_request
nginx ngx_http_send_header
nginx ngx_http_parse_request_line
nginx ngx_hash_find
rocksdb rocksdb::DBImpl::GetImpl
rocksdb rocksdb::DBImpl::WriteImpl
rocksdb rocksdb::MemTable::Add
rocksdb rocksdb::BlockBasedTable::Get
sqlite sqlite3_step
sqlite sqlite3_prepare_v2
haproxy process_stream
haproxy h1_io_cb
haproxy http_wait_for_request
apache ap_process_async_request
apache ap_read_request
apache ap_directory_walk
mariadb dispatch_command
mariadb parse_sql
mariadb JOIN::optimize
END
}

# in_background COMMAND...: its output goes to programs.log.
in_background() {
  "$@" >>programs.log 2>&1 &
  started+=($!)
}

# The clients were started last, and go first.
stop_programs() {
  while ((${#started[@]} > 0)); do
    kill "${started[-1]}" 2>/dev/null || true
    wait "${started[-1]}" || true
    unset 'started[-1]'
  done
}

is_running() { kill -0 "$1" 2>/dev/null; }
has_ended_or() { ! is_running "$1" || "${@:2}"; }

# serve_on_free_port START READY...: START starts a server on $port in the background, and READY
# says whether it listens. A server that exits is tried again on another port. READY must look at
# the server's own files, so that no client is sent to a port that something else has taken.
serve_on_free_port() {
  for _ in 1 2 3 4 5; do
    port=$((20000 + RANDOM % 10000))
    "$1"
    wait_until has_ended_or "${started[-1]}" "${@:2}"
    if is_running "${started[-1]}"; then return; fi
  done
  fail "$1 failed: $(tail programs.log)"
}

# Four clients, each with its own command, on 200,000 keys.
# shellcheck disable=SC2154 # redis.sh sets redis_pid and redis_port
load_redis() {
  local command words
  start_redis
  started+=("$redis_pid")
  subject=$redis_pid
  fill_redis 200000 0
  for command in 'get key:__rand_int__' 'set key:__rand_int__ value' \
    'zadd ranking __rand_int__ member:__rand_int__' 'hset fields field:__rand_int__ value'; do
    read -ra words <<<"$command"
    in_background redis-benchmark -h 127.0.0.1 -p "$redis_port" -q -l -c 1 -r 200000 "${words[@]}"
  done
  wait_until has_redis_clients 4
}
# The client that asks is in the list too.
has_redis_clients() { (($(redis client list | wc -l) > $1)); }

# pgbench's default transactions, 600 a second over two connections. One backend is recorded.
load_postgres() {
  local versions=(/usr/lib/postgresql/*/bin)
  postgres_bin=${versions[-1]}
  # PostgreSQL refuses to run as root.
  as_owner=(env)
  mkdir -m 700 cluster
  if ((EUID == 0)); then
    as_owner=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    chown 65534:65534 cluster
    chmod a+x . ..
  fi
  export PGHOST=127.0.0.1 PGUSER=census PGDATABASE=postgres PGPASSWORD=$SRANDOM$SRANDOM
  echo "$PGPASSWORD" >cluster/password
  "${as_owner[@]}" "$postgres_bin/initdb" --no-sync --auth=scram-sha-256 --username=$PGUSER \
    --pwfile=cluster/password cluster/data >>programs.log
  serve_on_free_port start_postgres grep -qs '^ready' cluster/data/postmaster.pid
  export PGPORT=$port
  "$postgres_bin/pgbench" --initialize --scale=4 --quiet 2>>programs.log
  in_background "$postgres_bin/pgbench" --no-vacuum --client=2 --rate=600 --time=1800
  wait_until find_busy_backend
}
start_postgres() {
  in_background "${as_owner[@]}" "$postgres_bin/postgres" -D cluster/data -h "$PGHOST" -p "$port" \
    -c unix_socket_directories= -c fsync=off
}
# pgbench first makes a short connection of its own, so this waits for both of the lasting ones.
find_busy_backend() {
  subject=$("$postgres_bin/psql" --no-psqlrc --no-align --tuples-only --command "SELECT max(pid)
    FROM pg_stat_activity WHERE application_name = 'pgbench' HAVING count(*) = 2")
  [[ -n $subject ]]
}

# A single process, from which one connection fetches a file of 1 kB.
load_nginx() {
  mkdir site
  printf '%01000d' 0 >site/page.html
  serve_on_free_port start_nginx test -s nginx.pid
  subject=${started[-1]}
  in_background wrk --threads 1 --connections 1 --duration 30m "http://127.0.0.1:$port/page.html"
}
start_nginx() {
  cat >nginx.conf <<END
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log /dev/null;
  gzip on;
  client_body_temp_path temporary;
  proxy_temp_path temporary;
  fastcgi_temp_path temporary;
  uwsgi_temp_path temporary;
  scgi_temp_path temporary;
  server {
    listen 127.0.0.1:$port;
    root site;
  }
}
END
  in_background /usr/sbin/nginx -p "$PWD" -c nginx.conf -e stderr
}

# db_bench reads and writes 300,000 keys at random, while its other threads flush and compact.
load_rocksdb() {
  local database=(--db="$PWD/rocks" --num=300000)
  db_bench "${database[@]}" --benchmarks=fillrandom >fill.log 2>&1
  in_background db_bench "${database[@]}" --use_existing_db --benchmarks=readrandomwriterandom \
    --duration=1800
  subject=${started[-1]}
  wait_for_text "$subject" programs.log 'finished [0-9]* ops'
}

# The sqlite3 shell makes four look-ups for each update, in a table that outgrows its page cache.
load_sqlite() {
  sqlite3 items.db 'PRAGMA journal_mode = WAL' \
    'CREATE TABLE items (id INTEGER PRIMARY KEY, payload BLOB)' \
    'INSERT INTO items SELECT value, randomblob(60) FROM generate_series(1, 200000)' >/dev/null
  mkfifo statements
  sqlite3 -cmd "PRAGMA synchronous = ${SYNCHRONOUS:-OFF}" items.db <statements >/dev/null &
  started+=($!)
  subject=$!
  awk 'function id() { return 1 + int(rand() * 200000) }
    BEGIN {
      while (1) {
        for (i = 0; i < 4; i++) print "SELECT length(payload) FROM items WHERE id = " id() ";"
        print "UPDATE items SET payload = randomblob(60) WHERE id = " id() ";"
      }
    }' >statements &
  started+=($!)
  wait_until test -s items.db-wal
}

# HAProxy, with two threads, passes one connection's requests on to nginx.
load_haproxy() {
  mkdir site
  printf '%01000d' 0 >site/page.html
  serve_on_free_port start_nginx test -s nginx.pid
  backend_port=$port
  serve_on_free_port start_haproxy test -s haproxy.pid
  subject=${started[-1]}
  in_background wrk --threads 1 --connections 1 --duration 30m "http://127.0.0.1:$port/page.html"
}
start_haproxy() {
  cat >haproxy.cfg <<END
global
  nbthread 2
  maxconn 100
listen proxy
  mode http
  timeout connect 5s
  timeout client 5s
  timeout server 5s
  bind 127.0.0.1:$port
  server nginx 127.0.0.1:$backend_port
END
  # In the foreground it writes no PID file, but it exits at once if the port is taken.
  in_background /usr/sbin/haproxy -db -f haproxy.cfg
  sleep 1
  echo "${started[-1]}" >haproxy.pid
}

# One process of Apache's event MPM, from which one connection fetches a file of 1 kB.
load_apache() {
  mkdir site
  printf '%01000d' 0 >site/page.html
  chmod a+x . ..
  serve_on_free_port start_apache test -s apache.pid
  subject=${started[-1]}
  in_background wrk --threads 1 --connections 1 --duration 30m "http://127.0.0.1:$port/page.html"
}
start_apache() {
  cat >apache.conf <<END
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
ServerName localhost
Listen 127.0.0.1:$port
User #65534
Group #65534
PidFile apache.pid
ErrorLog apache.log
DocumentRoot site
END
  in_background /usr/sbin/apache2 -X -d "$PWD" -f apache.conf
}

# mariadb-slap's look-ups by primary key over two connections, on a socket in this directory.
load_mariadb() {
  local options=(--no-defaults --datadir="$PWD/maria" --user="$(id -un)")
  mariadb-install-db "${options[@]}" --skip-test-db >>programs.log 2>&1
  in_background /usr/sbin/mariadbd "${options[@]}" --skip-networking --socket="$PWD/maria.socket" \
    --innodb-flush-log-at-trx-commit=2
  subject=${started[-1]}
  wait_until test -S maria.socket
  in_background mariadb-slap --no-defaults --socket="$PWD/maria.socket" --concurrency=2 \
    --auto-generate-sql --auto-generate-sql-add-autoincrement --auto-generate-sql-load-type=key \
    --auto-generate-sql-write-number=1000 --number-of-queries=1000000000
  sleep 5
}

# for_each_chosen_function COMMAND: runs COMMAND PROGRAM FUNCTION for each line of chosen.txt, in a
# folder of that program's own, while the program is under load.
for_each_chosen_function() {
  local programs program functions function
  mapfile -t programs < <(awk '!seen[$1]++ { print $1 }' chosen.txt)
  for program in "${programs[@]}"; do
    mapfile -t functions < <(sed -n "s/^$program //p" chosen.txt)
    mkdir "$program"
    cd "$program" || return
    "load_$program"
    for function in "${functions[@]}"; do "$1" "$program" "$function"; done
    is_running "$subject" || fail "$program has ended: $(tail programs.log)"
    stop_programs
    cd ..
  done
}
