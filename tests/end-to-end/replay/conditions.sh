# shellcheck shell=bash
# Each scenario and each option that sets the CPU's state runs, still verifies, and reports the
# state. The benchmarks measure the effect on latency.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile workloads.cpp -g -lsqlite3
record_work './workloads small_chase 0.3' -e chase --captures 100
# On a busy machine, the calls of so short a run get very uneven weights, which would spoil the fit.
sqlite3 microflow.data 'UPDATE calls SET weight = 1; UPDATE functions SET least_weight = 1'
timed='.verified == .captured
  and (.scenarios | length > 0 and all(.calls > 0 and .left_out == 0))'
in_state() { check_replay "$timed and (.scenarios.custom.state | test(\"$1\"))" -r 1 "${@:2}"; }
refused() { expect_error "$1" microflow replay -r 1 "${@:2}"; }

check_replay "$timed"' and (.scenarios | keys) == ["adverse", "best", "fitted", "recorded-order"]
  and (.scenarios.adverse | .ci_ns.p50[0] <= .latency_ns.p50 and .latency_ns.p50 <= .ci_ns.p50[1])
  and (.fit.held_out.p50.target_ns == .fit_to.latency_ns.p50)
  and (.fit.states | all(.range[0] <= .fitted and .fitted <= .range[1]))' --fit-to own.ns
microflow replay --fit-to own.ns --verbose >replay.txt
has_text replay.txt \
  'own timing.*best.*fitted.*adverse.*50% │.*held out of the fit.*data lines in DRAM'

# No CPU state makes the call take a millisecond, so the fit must be reported as poor.
seq 1000000 1000099 >slow.ns
check_replay '(.fit.good | not) and .fit.held_out.p50.error < -0.5' --fit-to slow.ns -r 1
printf '%s\r\n' $'\xef\xbb\xbflatency (us)' '' {1..99} >titled.csv
check_replay '.fit_to.latency_ns.p50 == 50000' --fit-to titled.csv -r 1
printf '1\n2\n#N/A\n' >bad.ns
refused "bad.ns, line 3: '#N/A' is not a latency" --fit-to bad.ns
refused 'has 0 values' --fit-to /dev/null

for level in l1 l2 l3 dram; do in_state "data $level; code l1" --cache $level; done
in_state 'data l1=90%,l2=50%,l3=50%' --cache l1=90%,l2=50%,l3=50%
in_state 'data l1; code dram; node l2; chase l3' --cache 'code:dram;node:l2' --cache chase:l3
for state in trained recorded-order shuffled cold; do
  in_state "branches $state" --branch $state
done
in_state 'TLB cold' --tlb cold
in_state 'back to back' --mode throughput
in_state . --align code=0..48:16,stack=0,2048 -o aligned.data
check replay.json '.functions[0].scenarios | keys == ["custom", "custom code+0", "custom code+16",
  "custom code+32", "custom code+48", "custom stack-0", "custom stack-2048"]'
(($(sqlite3 aligned.data 'SELECT count(DISTINCT scenario) FROM executions') == 6))

refused "--cache: 'l4' is not a level" --cache l4
refused "--cache: '150%' is out of range" --cache l1=50%,l2=150%
refused "--cache: 'l2' is not LEVEL=PERCENT" --cache l1=50%,l2
refused "'nodes_' is neither a symbol .* nor an argument of chase, which has node" --cache nodes_:l2
refused "--branch: 'lucky' is not one of" --branch lucky
refused "--tlb: 'tepid' is neither warm nor cold" --tlb tepid
refused "--align: '8' is not a multiple of 16" --align stack=8
refused "--align: 'heap' is not code, stack or callees" --align heap=0
refused "--align: 'callees=1' must ask for 2 to" --align callees=1
refused 'leave out --cache' --mode throughput --cache dram
check_replay '.replayed == 0 and (.excluded | keys) == ["not-captured"]' --set node=0x1000000 -r 1

compile typed.c -g
record_work './typed 20' -e serve
check_replay '.verified == 0 and .unchecked == .captured
  and (.scenarios | keys) == ["custom", "custom turns=1", "custom turns=100"]' \
  --set turns=1,100 -r 1
for spec in 7 0..1000:10 'uniform(0,50)' 'normal(5,20)' 'exponential(9)' 'lognormal(9,1)'; do
  check_replay '.unchecked >= 20 and .excluded == {}' --set "arg1=$spec" -r 1
done
refused "--set: serve has no argument 'speed'; it has request, turns" --set speed=1
refused "--set: 'x' is not a number" --set turns=1,x
refused "--set: -1 does not fit turns" --set turns=-1
refused "--set: 'poisson' is not a distribution" --set 'turns=poisson(3)'
refused "--set: the range '9..1' must go upward" --set turns=9..1
check_replay '.scenarios.fitted | .latency_ns.p50 == null and (.reason | test("--fit-to"))' -r 1

# Arguments on the stack move with the frame.
compile arguments.cpp -g
record_work ./arguments -e large no_room
for function in large no_room; do check_replay "$timed" -e $function --align stack,code -r 1; done

echo 'callees move with the function, and cold parts too'
compile control_flow.c
record_work ./control_flow -e has_cold_part
check_replay "$timed"' and (.scenarios | keys[1:]) == ["custom callees#1", "custom callees#2"]
  and any(.notes[]; test("Over 2 layouts of 2 callees"))' --align callees=2 -r 1
record_work ./control_flow -e tail_indirect
refused 'cannot be moved: it has an indirect jump' --align code

compile effects.c
record_work ./effects -e sort_in_place reads_clock maps_memory
check_replay '.scenarios.custom | .left_out == 20 and (.reason | test("change what they read"))' \
  -e sort_in_place --mode throughput -r 1
for function in sort_in_place reads_clock maps_memory; do
  check_replay "$timed" -e $function --scenario adverse -r 1
done
