# shellcheck shell=bash
# What --tail costs, whether it stays bounded when every call is slow, and how many planted slow
# calls it catches.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

# Its functions have no types, so each register that they read is tried as a pointer.
compile hot.c -g
per_call() { awk '$1 == "stalled" { print $4 }' target.out; }
function=starts_with_push
export PUSH=1
for capture in none live; do
  for _ in 1 2 3 4 5; do
    ./hot 0.2 >target.out
    base=$(per_call)
    record_work './hot 0.5' -e $function --capture $capture --captures 10
    plain=$(per_call)
    record_work './hot 0.5' -e $function --capture $capture --captures 10 --tail 10ms --pt off
    echo "$(calculate "$plain - $base") $(calculate "($(per_call) - $base) / ($plain - $base)")"
  done >costs.txt
  show "--capture $capture: ns that plain recording adds" "$(cut -d ' ' -f 1 costs.txt | median)"
  target "--capture $capture: with --tail / plain" "$(cut -d ' ' -f 2 costs.txt | median)" \
    'x <= 1.25'
done

syscall_ns() {
  perf bench syscall basic --loop 2000000 | awk '$2 == "usecs/op" { print $1 * 1000 }'
}
start_target ./hot 0
for _ in 1 2 3; do
  syscall_ns >>plain.ns
  start_recorder -p "$target" -e $function --tail 10ms --pt off
  syscall_ns >>watched.ns
  stop_recorder
done
begin_work
stop_target
show "another process's getppid in ns, without and with --tail" \
  "$(median <plain.ns) $(median <watched.ns)"

compile delays.c -g
start_target ./delays computes 1000000000 30000
start_recorder -p "$target" -e computes --tail 5us --budget off
begin_work
for _ in 1 2 3; do
  sleep 7
  awk '$1 == "VmRSS:" { print $2 * 1024 / 1e6 }' "/proc/$recorder/status" >>memory.txt
  calculate "$(du -bc microflow.data* --exclude='*.old' | tail -n 1 | cut -f 1) / 1e6" >>size.txt
done
stop_recorder
kill "$target"
show 'storm: slow calls' "$(microflow report --tails --json | jq '.watches[0].triggered')"
growth() { calculate "$(tail -n 1 "$1") / $(head -n 1 "$1")"; }
show "storm: the recorder's memory after 7, 14 and 21 s, MB" "$(xargs printf '%.0f ' <memory.txt)"
target 'storm: memory, last / first' "$(growth memory.txt)" 'x < 1.2'
show 'storm: its file, MB' "$(xargs printf '%.1f ' <size.txt)"
target 'storm: file size, last / first' "$(growth size.txt)" 'x < 1.5'

compile spikes.c -g
record_work './spikes 500' -e serve --tail 500us
microflow report --tails --json | jq '[.tails[] | select(.args.id % 500 == 0)]' >spikes.json
target 'spikes caught, of 500' "$(jq length spikes.json)" 'x >= 495'
target 'spikes with the right cause' "$(jq 'map(select(.cause
  == ["blocked", "blocked", "page-fault", "preempted", "on-cpu"][.args.reason])) | length' \
  spikes.json)" 'x >= 475'

start_redis
fill_redis 200000 0
start_recorder -p "$redis_pid" -e call --tail 5ms --budget off
redis-benchmark -h 127.0.0.1 -p "$redis_port" -n 1000000 -c 10 -P 16 -r 200000 -t get -q \
  >/dev/null &
load=$!
sleep 1
redis keys '*' >/dev/null
wait $load
stop_recorder
stop_redis
microflow report --tails --json >tails.json
show 'Redis: calls timed' "$(microflow report --json | jq '.functions[0].completed')"
show 'Redis: calls over 5 ms, and the slowest in ms' \
  "$(jq -r '.tails | "\(length) \(.[0].latency_ns / 1e6 | round)"' tails.json)"
target 'Redis: on-cpu calls over 5 ms' "$(jq '.tails | map(select(.cause == "on-cpu")) | length' \
  tails.json)" 'x == 1'
