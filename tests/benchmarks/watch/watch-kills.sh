# shellcheck shell=bash
# What 100 kills of `watch` lose, and whether one recorder stays level over 100 files.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../../lib/redis.sh
source "$TESTS/lib/redis.sh"
# shellcheck source=../../lib/watch.sh
source "$TESTS/lib/watch.sh"
need_privilege

start_redis
start_load 100000 get key:__rand_int__
options=(-p "$redis_pid" -e call --tail p99)
newest_file() { find $folder -name '*.data' | sort | tail -n 1; }
has_new_file() { [[ $(newest_file) != "$last_file" ]]; }
has_ended() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }
mkdir $folder
touch gone-back.txt before.prom
for ((round = 0; round < ${KILLS:-100}; round++)); do
  last_file=$(newest_file)
  start_watch "${options[@]}"
  wait_until has_new_file
  sleep "$((RANDOM % 3)).$((RANDOM % 10))$((RANDOM % 10))"
  recorder=$(pgrep --parent "$watch")
  # Every other time, the recorder is killed too, as when the whole cgroup is.
  if ((round % 2)); then kind=both victims=("$recorder"); else kind=alone victims=(); fi
  killed=$EPOCHREALTIME
  kill -KILL "$watch" "${victims[@]}"
  wait "$watch" 2>/dev/null || true
  wait_until has_ended "$recorder"
  microflow query -i "$(newest_file)" --csv \
    "SELECT max(0, $killed - (started_unix_ns + duration_ns) / 1e9) FROM runs" |
    tail -n 1 >>"lost-$kind.txt"
  [[ ! -s before.prom ]] || counters_gone_back before.prom watch.prom >>gone-back.txt
  cp watch.prom before.prom
done
longest=$(sql_value 'SELECT max(duration_ns) / 1e9 FROM intervals')
show 'the longest interval, s' "$(calculate "$longest")"
for kind in alone both; do
  show "time lost when killed $kind: the median, s" "$(median <lost-$kind.txt)"
  target "time lost when killed $kind: the most, s" \
    "$(calculate "$(sort -g lost-$kind.txt | tail -n 1)")" "x <= $(calculate "$longest")"
done
damaged=0
for file in "$folder"/*.data; do
  microflow report -i "$file" --tails >/dev/null &&
    [[ $(sqlite3 "$file" 'PRAGMA integrity_check') == ok ]] || damaged=$((damaged + 1))
done
target "of $(find $folder -name '*.data' | wc -l) files, those that do not open" $damaged 'x == 0'
target 'counters that went back' "$(wc -l <gone-back.txt)" 'x == 0'
target 'Redis still answers' "$(redis ping | grep -c PONG)" 'x == 1'

folder=rotated
start_watch "${options[@]}" --rotate 1s
has_files() { (($(find $folder -name '*.data' 2>/dev/null | wc -l) >= $1)); }
for count in 20 100; do
  PATIENCE=300 wait_until has_files $count
  sleep 0.5
  recorder=$(pgrep --parent "$watch")
  awk '$1 == "RssAnon:" { print $2 / 1000 }' "/proc/$recorder/status" >memory-$count.txt
  # The probes' links come and go, so this takes the least of a few counts.
  for _ in 1 2 3; do find "/proc/$recorder/fd" -type l | wc -l; done |
    sort -n | head -n 1 >fds-$count.txt
done
stop_watch
target "growth of one recorder's memory from file 20 to file 100, MB" \
  "$(calculate "$(<memory-100.txt) - $(<memory-20.txt)")" 'x < 2'
target 'growth of its descriptors' $(($(<fds-100.txt) - $(<fds-20.txt))) 'x <= 4'
show 'the median gap between two files, s' "$(calculate "$(sql_value '
  SELECT (started_unix_ns - lag(started_unix_ns + duration_ns) OVER (ORDER BY file)) / 1e9
  FROM runs' | grep '[0-9]' | median)")"
stop_load
