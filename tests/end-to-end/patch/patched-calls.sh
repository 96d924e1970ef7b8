# shellcheck shell=bash
# `--probes patch` counts each call once, captures in every mode, and leaves the code as it was.
# Which jumps fit depends on where the heap is, so address randomisation is turned off.
[[ -n ${IS_LAYOUT_FIXED:-} ]] || IS_LAYOUT_FIXED=yes exec setarch --addr-no-randomize bash "$0"
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/patch.sh
source "$TESTS/lib/patch.sh"
need_privilege

# all_seen COUNT: each of that many calls was either timed or sampled.
all_seen() {
  echo ".probes == \"patch\" and .entries == $1 and .completed + .untimed == $1 and .completed > 0"
}

compile quick.c -g
./quick compute 20 5000 | grep result >unprobed.out
start_target ./quick compute 20 5000
microflow list -p "$target" -x quick --probes patch --json compute >list.json
check list.json '.functions[0] | .probes == "patch" and all(.sites[]; .trap == "patch")'
microflow record -p "$target" -e compute --probes patch --dry-run >dry.txt
has_text dry.txt 'A call takes 2 patched jumps'
is_restored quick
start_recorder -p "$target" -e compute --probes patch --budget off
is_patched quick
begin_work
await_work
stop_recorder
is_restored quick
stop_target
grep result target.out | cmp - unprobed.out
check_report "$(all_seen 5000) and .overhead_ns > 0 and .captured > 0 and .captured <= .untimed"
check_calls 'all(.args.tick.steps == 20)'

echo 'a held call, with its system calls'
start_target ./quick on_tick 20 -1
begin_work
record_until '.verified >= 20' -p "$target" -e on_tick --probes patch --capture hold --budget off \
  --max-pause 200ms
check_replay '.verified >= 20' --scenario best -r 1

echo 'slow calls come with their arguments, callers and causes'
start_recorder -p "$target" -e on_tick --probes patch --tail p99 --budget off --captures 0
has_orders() {
  microflow report --tails --json >tails.json &&
    is_true tails.json '[.tails[] | select(.details.syscall == "write")]
    | length >= 10 and all(.args.tick.id % 400 == 0 and .callers[0].name == "main")'
}
wait_until has_orders
stop_recorder

echo '--when needs BPF at every call, so it gets uprobes'
record_until '.completed > 0' -p "$target" -e on_tick --probes patch --when 'tick->steps == 20'
check_report '.probes == "kernel" and any(.notes[]; test("no patch: --when"))'
begin_work
await_work
stop_target

echo 'a command that the recorder starts'
microflow record -e compute --probes patch --budget off -- ./quick compute 20 5000 </dev/null \
  >target.out 2>record.err
grep result target.out | cmp - unprobed.out
check_report "$(all_seen 5000)"

echo 'recursion, tail calls and cold parts'
compile control_flow.c
./control_flow >unprobed.out
record_work ./control_flow --probes patch -e recursive tail_direct has_cold_part loops_to_entry
cmp target.out unprobed.out
check_report "$(all_seen 1000) and .nested_probe_cost_ns > 0" -e recursive
check_report '.completed + .untimed == 200' -e tail_direct
check_report '.completed + .untimed == 200' -e has_cold_part
check_report '.probes == "kernel" and .completed == 200' -e loops_to_entry

echo 'exceptions'
compile exceptions.cpp
./exceptions >unprobed.out
record_work ./exceptions -e passes_through --probes patch --capture none
cmp target.out unprobed.out
check_report '.probes == "patch" and .completed == 900 and .abandoned == 100'

expect_error 'needs -p or a command' microflow record -a -e compute --probes patch
