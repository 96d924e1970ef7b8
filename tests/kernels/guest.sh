# shellcheck shell=bash
# Usage: guest.sh short|full
# Runs as root in a guest. It only records; check.sh judges the files afterwards, since the guest's
# emulated CPU is slow.
form=$1
export TESTS=/share/tests
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
# shellcheck source=../lib/server.sh
source "$TESTS/lib/server.sh"

mkdir -m 777 /tmp/work
cd /tmp/work
trap 'cp ./*.{data,err,json} /share; kill_own_jobs' EXIT
cp -r /share/package /share/siblings /share/server .
PATH=$PWD/package/usr/bin:$PATH

# record_gets NAME OPTIONS...
record_gets() {
  echo "$1 ($SECONDS s)"
  if [[ $form == full ]]; then
    perf microflow record -p "$redis_pid" -e dictFind -d 30s -o "$1.data" "${@:2}" 2>"$1.err"
    return
  fi
  MICROFLOW_FINISH_LIMIT=60s start_recorder -p "$redis_pid" -e dictFind --budget off \
    --captures "${CAPTURES:-100}" -o "$1.data" "${@:2}"
  redis-benchmark -h 127.0.0.1 -p "$redis_port" -n 300 -c 1 -q -r 1000 \
    get key:__rand_int__ >/dev/null
  stop_recorder
  mv recorder.err "$1.err"
}

start_redis
if [[ $form == full ]]; then
  fill_redis 100000 0
  start_load 100000 get key:__rand_int__
  record_gets none --capture none
  record_gets args --capture args
  record_gets live
  record_gets counters --counters page-faults
else
  fill_redis 1000 0
  record_gets none --capture none
  record_gets args --capture args
  record_gets live --counters page-faults
  cp live.data counters.data
  cp live.err counters.err
fi
# Emulation makes a hold, and every call, many times longer than on a real CPU.
record_gets hold --capture hold --max-pause 1s
CAPTURES=5 record_gets tail --tail 10us --max-tails 5
stop_redis
echo "replay ($SECONDS s)"
for name in live hold; do
  perf-microflow replay -i $name.data --scenario best -r 1 --json >$name.replay.json
done

echo "system calls ($SECONDS s)"
start_server handle
record_until '.verified >= 3' -p "$target" -e handle --capture hold --budget off --max-pause 1s \
  --when 'arg0 != 0'
stop_server
perf-microflow replay --scenario best -r 1 --json >server.replay.json

echo "patch ($SECONDS s)"
start_server handle
record_until '.completed >= 20 and .captured > 0' -p "$target" -e handle --probes patch \
  --capture args --budget off
stop_server
cp microflow.data patch.data

echo "siblings ($SECONDS s)"
record_work './siblings 5' --children -e relay --capture args -o siblings.data

echo "privilege ($SECONDS s)"
perf-microflow doctor --json >root.json
few=+bpf,+perfmon,+sys_ptrace
with_few_capabilities() { as_nobody --inh-caps $few --ambient-caps $few perf-microflow "$@"; }
with_few_capabilities doctor --json >few.json
with_few_capabilities record -e relay --tail 1ms -o few.data -- ./siblings 1 2>few.err || true
echo "done ($SECONDS s)"
