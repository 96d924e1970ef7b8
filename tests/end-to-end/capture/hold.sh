# shellcheck shell=bash
# --capture hold: captures are exact, a pause has a limit, and the target computes the same results.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

# hold_calls COUNT OPTIONS...
hold_calls() { record_until ".captured >= $1" --capture hold --budget off "${@:2}"; }
end_target() {
  begin_work
  await_work
  has_text target.out 'result 0 '
  stop_target
}

compile mutating.cpp -g
start_target ./mutating
begin_work

record_until '.captured >= 50' -p "$target" -e insert
check_report '.verified < .captured / 2'
has_text recorder.err 'Try --capture hold'

hold_calls 100 -p "$target" -e insert --max-pause 1s
check_report '.verified == .captured and .pause_ns.p50 > 0
  and .entries == .completed + .unpaired + .in_flight'
check_calls 'all(.origin == "held" and .latency_ns == null and .wrote_long_lived)'
check_replay '.verified == .captured' -r 1

hold_calls 20 -p "$target" -e doubled --max-pause 1s
check_replay '.verified == .captured' -r 1
check_calls 'all(.incomplete.value.reason == "overwritten before the probe")'

# The tracer may die at any moment, and so may the recorder.
for victim in tracer recorder tracer recorder; do
  start_recorder -p "$target" -e insert --capture hold --budget off
  wait_until reports '.captured >= 5'
  if [[ $victim == tracer ]]; then pkill -KILL --parent "$recorder" microflow-hold; fi
  if [[ $victim == recorder ]]; then kill -KILL "$recorder"; fi
  wait "$recorder" || true
  wait_until grep -q '^TracerPid:.0' "/proc/$target/status"
  check_report '.captured >= 5'
done
end_target

start_target ./mutating slow
begin_work
hold_calls 3 -p "$target" -e touches_much --max-pause 1ms
check_calls 'all(.status == "not-captured" and (.detail | test("let go at --max-pause 1.00 ms")))'

# A call that ran past --max-pause must not count as captured, even if the tracer was stopped and
# finds that the recorder has already asked it to release the thread.
start_recorder -p "$target" -e touches_much --capture hold --budget off --max-pause 2ms
tracer=$(pgrep --parent "$recorder" microflow-hold)
for _ in {1..100}; do
  kill -STOP -- "-$tracer"
  sleep 0.004
  kill -CONT -- "-$tracer"
  sleep "0.0$((RANDOM % 3))$((RANDOM % 10))"
done
wait_until reports '.captured >= 3'
stop_recorder
check_calls 'all(.status == "not-captured")'
end_target

start_target ./mutating deaf
expect_error 'catches or blocks SIGURG, SIGWINCH and SIGCHLD' \
  microflow record -p "$target" -e insert --capture hold
expect_error 'over the limit of 1s' microflow record -p "$target" -e insert --max-pause 2s
begin_work
end_target

start_redis
fill_redis 1000 20000
start_load 100000000 set key:__rand_int__ value
hold_calls 100 -p "$redis_pid" -e dictAddRaw --max-pause 1s
check_replay '.verified > .captured / 2' -r 1
stop_load
start_load 20000 zrank ranking member:__rand_int__
hold_calls 100 -p "$redis_pid" -e zslGetRank --max-pause 1s
check_replay '.verified > .captured / 2' -r 1
stop_load
stop_redis
