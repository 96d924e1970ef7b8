# shellcheck shell=bash
# How many of three programs' exported functions can be patched, and whether their answers stay the
# same while all of those are, 256 at a time and under load.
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

redis_answers() {
  printf '%s\n' 'DEL a b c' 'RPUSH a 3 1 2' 'SORT a' 'ZADD b 2 x 1 y' 'ZRANGE b 0 -1 WITHSCORES' \
    'SET c 41' 'INCRBYFLOAT c 1.5' 'EVAL "return 6 * 7" 0' 'NOSUCH' | redis | tail -n +2
}
nginx_answers() {
  local path connection
  for path in page.html missing ..; do
    exec {connection}<>"/dev/tcp/127.0.0.1/$port"
    printf 'GET /%s HTTP/1.0\r\n\r\n' $path >&$connection
    grep -v '^Date' <&$connection
    exec {connection}>&-
  done
}
# A second shell, whose output can be read, takes the place of the one that is under load.
load_sqlite_shell() {
  mkfifo questions replies
  sqlite3 <questions >replies &
  subject=$!
  started+=("$subject")
  exec {questions}>questions {replies}<replies
  sqlite_shell_answers >/dev/null
}
sqlite_shell_answers() {
  echo "CREATE TABLE t AS SELECT value AS id, printf('%x', value * 7919) AS name
    FROM generate_series(1, 3000); CREATE INDEX i ON t (name);
    SELECT sum(id), max(name), json_group_array(id % 7) FROM t WHERE name LIKE '1%';
    DROP TABLE t;" >&"$questions"
  head -n 1 <&"$replies"
}

# patch_all PROGRAM OBJECT
patch_all() {
  local batch batches=0 changed=0 calls=0 expected addresses
  mkdir "$1"
  cd "$1"
  "load_$1"
  microflow list -p "$subject" -x "$2" --probes patch --json |
    jq '.functions | unique_by(.address)' >list.json
  jq -r '.[] | select(.probes == "patch") | .address' list.json | split --lines=256 - batch.
  target "$1: of $(jq length list.json) exported functions, % that need no uprobe" \
    "$(calculate "100 * $(cat batch.* | wc -l) / $(jq length list.json)")" 'x >= 85'
  expected=$("$1_answers")
  for batch in batch.*; do
    mapfile -t addresses <"$batch"
    start_recorder -p "$subject" -x "$2" -e "${addresses[@]}" --probes patch --budget off \
      --capture none
    for _ in 1 2 3 4 5; do
      [[ $("$1_answers") == "$expected" ]] || changed=$((changed + 1))
      sleep 0.05
    done
    stop_recorder
    batches=$((batches + 1))
    calls=$((calls + $(microflow report --json |
      jq '[.functions[] | select(.probes == "patch") | .completed] | add')))
  done
  target "$1: changed answers in $batches batches, with $calls patched calls" $changed 'x == 0'
  stop_programs
  cd ..
}
patch_all redis redis-server
patch_all sqlite_shell libsqlite3.so.0
patch_all nginx nginx

timed=0 patched=0
for program in redis postgres nginx rocksdb sqlite; do
  mkdir "census-$program"
  cd "census-$program"
  "load_$program"
  while read -r function; do
    microflow record -p "$subject" -e "$function" --probes patch --capture none -d 2s 2>record.err
    read -r probes calls < <(microflow report --json |
      jq -r '.functions | max_by(.completed) | "\(.probes) \(.completed)"')
    show "$program $function: calls timed, with $probes" "$calls"
    ((calls == 0)) || timed=$((timed + 1))
    [[ $calls == 0 || $probes != patch ]] || patched=$((patched + 1))
  done < <(census_functions | sed -n "s/^$program //p")
  stop_programs
  cd ..
done
target "of the 22 census functions, those that are timed ($patched by a patch)" $timed 'x == 22'
