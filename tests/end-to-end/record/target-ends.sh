# shellcheck shell=bash
# The recording is valid when the target exits, execs or is killed while it is being recorded.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile endings.c

start_target ./endings exit
start_recorder -p "$target" -e step --budget off
begin_work
wait "$recorder"
check_report '.completed == 200 and .finished and .captured == 200'
check_calls 'all(.status == "verified"
  or (.status == "not-captured" and (.detail | test("ended"))))'
stop_target || true

record_work './endings exec' -e step
check_report '.completed == 200 and .finished and .captured == 200'
check_calls 'all(.status == "verified"
  or (.status == "not-captured" and (.detail | test("ended"))))'

# The recorder reads memory only after the exec, when another program is there, with or without the
# same addresses. No call may be captured from that program.
for addresses in env 'setarch -R'; do
  read -ra launcher <<<"$addresses"
  start_target "${launcher[@]}" ./endings exec
  start_recorder -p "$target" -e step --budget off
  work_while_recorder_is_stopped
  check_report '.completed == 200 and .captured == 200'
  check_calls 'all(.status == "not-captured" and (.detail | test("ended")))'
done

# The next program's symbols must not name a slow call's callers, though they cover the same
# addresses.
mkdir next
echo 'void padding(void) { __asm__(".skip 64"); }' >padding.c
gcc -O2 -o next/cat "$(fixture endings.c)" padding.c
objcopy --redefine-sym main=impostor next/cat
PATH=$PWD/next:$PATH start_target setarch -R ./endings exec
start_recorder -p "$target" -e step --budget off --tail 1ns
kill -STOP "$recorder"
wait_until is_stopped "$recorder"
begin_work
wait_until grep -qx cat "/proc/$target/comm"
kill -CONT "$recorder"
stop_recorder
stop_target
microflow report --tails --json >tails.json
check tails.json '.tails | length > 0 and all(.callers[0].name | test("^0x"))'

start_target ./endings spin
start_recorder -p "$target" -e step --budget off
begin_work
wait_for_text "$target" target.out 'round 101'
wait_until reports '.verified > 0'
kill -KILL "$target"
wait "$recorder"
check_report '.completed >= 20000 and .finished and .entries == .completed + .abandoned'
check_replay '.verified > 0 and .verified + (.excluded["not-captured"] // 0) == .captured' -r 1

# The recorder exits with the launched command's status, except for 127, which perf would take for a
# missing subcommand.
status=0
microflow record -e step --budget off -- ./endings exit || status=$?
((status == 7))
check_report '.completed == 200'
status=0
microflow record -e malloc -- sh -c 'exit 127' || status=$?
((status == 2))
