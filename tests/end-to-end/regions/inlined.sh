# shellcheck shell=bash
# A function's name covers its inlined copies. Each is timed, held and replayed on its own, and they
# are also shown together.
[[ -n ${IS_LAYOUT_FIXED:-} ]] || IS_LAYOUT_FIXED=yes exec setarch --addr-no-randomize bash "$0"
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

for COMPILER in gcc clang; do
  compile inlined.cpp -g
  ./inlined >unprobed.out
  for probes in kernel patch; do
    echo "trying $COMPILER with $probes"
    record_work ./inlined --probes $probes --capture none -e Book::apply fee_of settle
    cmp target.out unprobed.out
    microflow report --json >report.json
    check report.json '.functions | map({(.name | sub(".*::"; "")): .completed}) | add == {
      "apply inlined in on_add": 1000, "apply inlined in on_cancel": 500, "fee_of(long, long)": 500,
      "fee_of inlined in on_fill": 1000, "settle inlined in on_close": 1000}'
    check report.json '.all_copies | map({(.name): .completed}) | add
      == {"(anonymous namespace)::Book::apply": 1500, "fee_of": 1500}'
    check report.json "any(.functions[]; .is_region and .probes == \"$probes\")"

    start_target ./inlined -1
    begin_work
    record_until '.captured >= 30' -p "$target" --probes $probes --capture hold --budget off \
      --max-pause 1s -e Book::apply fee_of
    begin_work
    await_work
    stop_target
    microflow replay --json --scenario best -r 1 >replay.json
    check replay.json '.functions | length == 4 and all(.verified == .captured)'
  done
done

microflow report >report.txt
has_text report.txt 'fee_of inlined in on_fill.*The call is at inlined.cpp:[0-9]+'
microflow report --html page.html
has_text page.html 'Its 2 copies together.*inlined in on_cancel'

for probes in kernel patch; do
  echo "slow passes, with $probes"
  record_work ./inlined --probes $probes -e settle --tail 2ms
  microflow report --tails --json >tails.json
  check tails.json '[.tails[] | select(.details.syscall == "clock_nanosleep")]
    | length >= 5 and all(.callers | map(.name) | index("main"))'
done

microflow list -x ./inlined settle --json >list.json
check list.json '.functions | map(.name) == ["settle inlined in on_close"]'
