# shellcheck shell=bash
# Record, report and replay with the settings that we ship. Most other tests turn the budget off,
# and tests/run raises the limit on how long the recorder may take to finish.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
unset MICROFLOW_FINISH_LIMIT

# How many calls are timed and captured depends on the machine's load, so no count is fixed here.
consistent='.finished and .budget == 0.01
  and .entries == .completed + .abandoned + .unpaired + .in_flight'

echo 'a running process'
compile endings.c -g
start_target ./endings spin
begin_work
record_until '.verified > 0' -p "$target" -e step
check_report "$consistent and .completed > 0 and .verified > 0"
verified=$(jq '.functions[0].verified' report.json)
check_calls 'all(.return == 2 * .args.value) and all(.status == "verified"
  or (.status == "not-captured" and (.detail | test("the recorder fell behind"))))'
check_replay ".verified == $verified
  and (.scenarios | keys) == [\"adverse\", \"best\", \"fitted\", \"recorded-order\"]"
code_is_intact "$target" endings
begin_work
await_work
has_text target.out 'result 0 '
stop_target

echo 'a command that the recorder launches'
compile counted.c
./counted 1000 100 >unprobed.out
microflow record -e scale -- ./counted 1000 100 >launched.out
cmp launched.out unprobed.out
check_report "$consistent and .completed <= 1000"
