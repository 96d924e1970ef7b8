# shellcheck shell=bash disable=SC2016 # jq's variables
# --when chooses calls by their arguments and callers, and --tail holds calls like the slow ones.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile orders.c -g
# matches EXPRESSION FILTER: of 200 calls, it must choose those whose IDs pass the jq filter.
matches() {
  record_work './orders 200' -e execute --capture args --when "$1"
  check_calls "map(.args.order.id) == [range(200) | select($2)]"
  check_report ".completed == ([range(200) | select($2)] | length)"
  has_text report.json 'Only calls with .* were timed and captured'
}
matches 'size < -45' '. % 10 != 0 and . % 100 < 5'
matches 'order->kind == AUCTION || caller == from_timer' '. == 199 or . % 10 == 0'
matches 'order->urgent != 0 && (order->price <= -19 || order.price > 18) && caller != from_timer' \
  '. % 3 == 0 and (. % 40 <= 1 or . % 40 == 39) and . % 10 != 0'
matches 'order->account->limit < 0 && arg0->id >= 0x64' '. % 5 != 0 and . % 2 == 0 and . >= 100'

refused() { expect_error "$2" microflow record -e execute --when "$1" -- ./orders 1; }
refused 'order->side == 1' "--when: order has no member 'side'"
refused 'size > 40000' 'size can never be 40000'
refused 'size = 1' "expected ==, .* at '= 1'"
refused 'caller == nobody' "no function 'nobody'"

echo 'auto does not hold a function that needs no holding'
compile counted.c
record_work './counted 300' -e scale --capture auto
check_report '.verified > 0 and .verified == .captured and .pause_ns == null'

echo 'slow calls that change their data are held, and replay'
readonly held_tails='[.calls[] | select(.origin == "tail" and .status == "verified" and .pause_ns
  and .args.order.kind == "AUCTION")]'
has_held_tails() {
  microflow report --calls --json >calls.json
  (($(jq "$held_tails | length" calls.json) > 2))
}
start_target ./orders
begin_work
start_recorder -p "$target" -e execute --capture auto --tail 150us --budget off --max-pause 500ms
wait_until has_held_tails
stop_recorder
begin_work
await_work
stop_target
call=$(jq "${held_tails}[0].call_id" calls.json)
check_replay '.verified == 1 and .tail_verdict.kind != "none"' --call "$call" -r 2
