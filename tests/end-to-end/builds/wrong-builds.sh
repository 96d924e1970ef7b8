# shellcheck shell=bash disable=SC2016 # jq's variables
# A gate passes no build that writes or returns anything else, and names what differs.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

# build NAME FLAGS...
build() {
  compile planted.c -g "${@:2}"
  mv planted "$1"
}
# gate STATUS BUILD FILTER OPTIONS...: the limit on latency is so high that only a difference in
# behaviour can fail the gate.
gate() {
  local status=0
  microflow replay --json --binary "$2" --scenario best -r 6 --fail-above p50=100000% \
    --min-verified 100% "${@:4}" >gate.json || status=$?
  ((status == $1)) || fail "exit status $status for $2: $(jq -c . gate.json | cut -c 1-3000)"
  check gate.json ".functions[0].compared | $3"
}
# record_trades MODE OPTIONS...
record_trades() {
  start_target "./${PROGRAM:-recorded}" "$1"
  begin_work
  record_until '.captured >= 12' -p "$target" --budget off --captures 12 --widen 1M "${@:2}"
  begin_work
  stop_target
}
differs_in() { echo "any(.differences[]; .name == \"$1\" and .verdict == \"$2\")"; }

# Each fault's number, the name under which it must be listed, and its verdict.
faults=(
  '1 fill->quantity wrong' '2 fill->quantity wrong' '3 fill->side wrong' '4 fill->label wrong'
  '5 stats.trades wrong' '6 stats.volume wrong' '7 stats.rejected wrong' '8 ledger[] undecided'
  '9 ledger[] wrong' '10 ledger[] wrong' '11 thread_total wrong' '12 account->position wrong'
  '13 history[] wrong' '14 account->exposure wrong' '15 account->is_open undecided'
  '16 account->last_note->id wrong' '17 malloc() wrong' '18 free() wrong'
  '19 audit_count undecided' '20 trade() wrong' '21 return wrong'
  '24 account->last_note->price undecided'
)
build recorded
for fault in {1..24}; do build "fault-$fault" "-DFAULT=$fault"; done
build optimised -O3 -fno-toplevel-reorder
build unoptimised -O0
COMPILER=clang build clang
for variant in 1 2 3; do build "variant-$variant" "-DVARIANT=$variant"; done

for mode in alone thread fiber; do
  record_trades $mode -e trade --capture hold --max-pause 1s
  for other in recorded optimised unoptimised clang variant-1 variant-2; do
    gate 0 $other '.differences == [] and .calls > 0 and .float_results == .calls and .bytes > 0'
  done
  for fault in "${faults[@]}"; do
    read -r number name verdict <<<"$fault"
    gate "$([[ $verdict == wrong ]] && echo 1 || echo 3)" "fault-$number" \
      "$(differs_in "$name" "$verdict")"
  done
done

# A difference can be accepted on purpose, by its own name or by that of what it is part of.
gate 0 fault-5 "$(differs_in stats.trades ignored)" --ignore-writes stats
gate 0 fault-1 "$(differs_in 'fill->quantity' ignored)" --ignore-writes 'fill->quantity'
gate 1 fault-6 "$(differs_in stats.rejected wrong)" --ignore-writes stats.volume
gate 1 fault-5 "$(differs_in stats.trades wrong)" --ignore-writes stat
expect_error 'are for --binary' microflow replay --ignore-writes stats

# The result says what it compared, and which changed code no call ran.
line=$(grep -n 'if (id < 0)' "$(fixture planted.c)" | cut -d: -f1)
gate 0 variant-3 ".changed_code_not_run[0] | .function == \"trade\" and
  (.lines | index(\"planted.c:$line\"))"
gate 0 recorded '.changed_code_not_run == []'
microflow replay --binary fault-12 --scenario best -r 1 >wrong.txt || true
has_text wrong.txt 'account->position: wrong, in 12 calls. In call [0-9]+, B leaves -?[0-9]+ in'
has_text wrong.txt 'Compared in 12 calls: 12 integer results, 12 floating-point results, all'

# A function with only a floating-point result can pass, and can fail. These need no hold.
record_trades alone -e spread precise
for function in spread precise; do
  gate 0 unoptimised '.float_results == 12' -e $function
done
gate 1 fault-22 "$(differs_in return wrong)" -e spread
gate 1 fault-23 "$(differs_in return wrong)" -e precise

# A held call's clocks are the same in every run. Without its tape they are not, so the gate can
# neither fail nor pass on a reading.
build timed -DKEEPS_TIME
PROGRAM=timed record_trades alone -e trade --capture hold --max-pause 1s
gate 0 timed '.calls == 12 and .differences == []'
sqlite3 microflow.data 'DELETE FROM tapes'
gate 3 timed "$(differs_in last_time.tv_nsec undecided)"
gate 0 timed '.calls == 12' --ignore-writes last_time
