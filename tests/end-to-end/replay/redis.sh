# shellcheck shell=bash
# Debian's Redis under load, recorded by an installed copy and replayed after it is gone.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

env -u MAKEFLAGS make -C "$TESTS/.." install DESTDIR="$PWD/stage" PREFIX=/opt/microflow \
  BUILD="$(realpath --relative-to="$TESTS/.." "$BUILD")"
PATH=$PWD/stage/opt/microflow/bin:${PATH#"$BUILD/bin:"}
[[ $(command -v perf-microflow) == "$PWD"/stage/* ]]
MANPATH=$PWD/stage/opt/microflow/share/man perf microflow --help >manual.txt
has_text manual.txt 'PERF-MICROFLOW'

# record_redis FUNCTION FILE
record_redis() {
  record_until '.verified >= 200' -p "$redis_pid" -e "$1" --budget off --captures 500
  mv microflow.data "$2"
}

start_redis
fill_redis 100000 20000
start_load 100000 get key:__rand_int__
record_redis dictFind get.data
stop_load
start_load 20000 zrank ranking member:__rand_int__
record_redis zsetRank zrank.data
stop_load
stop_redis

for pair in get.data:key: zrank.data:member:; do
  file=${pair%%:*}
  verified=$(microflow report -i "$file" --json | jq '.functions[0].verified')
  check_replay ".verified == $verified" -i "$file" -r 1
  check_calls '(map(.return) | unique | length) >= length / 5' -i "$file"

  call=$(corrupt_key "$file" "${pair#*:}")
  check_replay ".verified == $verified - 1" -i "$file" -r 1
  check_replay '.excluded == {"diverged": 1} and .replayed == 0' -i "$file" --call "$call"
done
