# shellcheck shell=bash disable=SC2016 # jq's variables
# Slow calls are caught, on threads that start late too, each with its cause and its inputs.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
chrt --fifo 1 true || skip 'real-time priority is not permitted'

compile spikes.c -g
record_work './spikes 100' -e serve --tail 500us --captures 100
has_text recorder.err 'Watched 100% of the time'
microflow report --tails --json >tails.json
check tails.json '.tails | length > 0 and all(.latency_ns == (.breakdown_ns | add))'
check tails.json '[.tails[].latency_ns] | . == (sort | reverse)'
check tails.json '.tails | all(.callers[0:2] | map(.name) == ["prepare_and_serve", "work"])'
jq '[.tails[] | select(.args.id % 500 == 0)]' tails.json >spikes.json
check spikes.json 'map(.thread) | unique | length == 4'
check spikes.json 'all(.args.reason == .args.id / 500 % 5)'
# Noise may delay any one slow call more than its planted cause does, so only most must match.
# benchmarks/tail.sh counts how many do.
check spikes.json '
  [["blocked", "^clock_nanosleep, woken by the timer interrupt$"],
   ["blocked", "^futex, woken by holder [(]thread [0-9]+[)]$"],
   ["page-fault", "^at 0x"], ["preempted", "^by rival [(]thread"], ["on-cpu", "^$"]] as $truth
  | group_by(.args.reason) | length == 5 and all(length / 2 < (map(select(
      $truth[.args.reason] as [$cause, $detail] | .cause == $cause and (.detail | test($detail))))
    | length))'
check spikes.json 'all(.spans as $s | all(range(1; $s | length);
                       $s[.].start_ns >= $s[. - 1].start_ns + $s[. - 1].duration_ns))'

# The slowest call of a kind may have had a second cause, so this takes the quickest.
quickest() {
  jq "map(select(.args.reason == $1 and .status == \"$2\")) | last.call_id" spikes.json
}
check_replay '.tail_verdict.kind == "input"' --call "$(quickest 4 verified)"
check_replay '.tail_verdict.kind == "environment"' --call "$(quickest 3 verified)"
check_replay '.tail_verdict.kind == "none"' --call "$(quickest 0 syscall)"
microflow replay --call "$(quickest 3 verified)" >replay.txt
has_text replay.txt 'The input is not slow; the environment made it so.* preempted [(]by rival'
microflow report --tails --call "$(quickest 4 verified)" >one.txt
has_text one.txt 'rounds=2000000.* Called from prepare_and_serve < work.* replayed'
expect_error 'has no slow call 999999' microflow report --tails --call 999999
# Slow calls are stored apart from the sample, so a plain replay leaves them out.
check_replay '.captured <= 100' --scenario best -r 1

# With a quantile for --tail, the threshold adapts to the calls. Beyond --max-tails, the slowest are
# kept.
has_only_spikes() {
  microflow report --tails --json | is_true - '(.tails | length >= 50 and all(.latency_ns > 5e5))
    and (.watches[0] | .triggered > 150 and .threshold_ns < 5e5)'
}
start_target ./spikes 1000000 100
start_recorder -p "$target" -e serve --budget off --tail p98 --max-tails 50 --capture none --pt off
begin_work
wait_until has_only_spikes
stop_recorder
kill "$target"
stop_target || true
microflow report --tails --json >tails.json
check tails.json '.tails | length == 50 and all(.latency_ns > 5e5 and .args == null)'
registers=$(sqlite3 microflow.data "SELECT DISTINCT trim(hex(registers), '0') FROM calls")
[[ -z $registers ]] || fail '--capture none kept registers'

# Both of two nested calls are caught, and the outer one has the inner one's time.
record_work './spikes 8 50 0' -e serve -e prepare_and_serve --tail 1ms --capture args
microflow report --tails --json >tails.json
check tails.json '[.tails[] | select(.args.id % 50 == 0)] | group_by(.args.id)
  | length == 8 and all(sort_by(.function) | .[0].breakdown_ns.blocked > .[1].breakdown_ns.blocked)'

# With a budget, the report says for what share of the time it watched.
start_target ./spikes 40
start_recorder -p "$target" -e serve --tail 500us
begin_work
await_work
stop_recorder
stop_target
microflow report --tails >tails.txt
has_text tails.txt 'Watched [0-9.]+% of the time: raise --budget'

expect_error 'needs a unit' microflow record -e serve --tail 500 -- ./spikes
expect_error 'say which those are with --tail' microflow record -e serve --pt on -- ./spikes
if [[ ! -e /sys/bus/event_source/devices/intel_pt ]]; then
  (($(grep -c 'no Intel PT' recorder.err) == 1)) || fail "$(cat recorder.err)"
  expect_error '--pt on: .+' microflow record -e serve --tail 1ms --pt on -- ./spikes
fi
