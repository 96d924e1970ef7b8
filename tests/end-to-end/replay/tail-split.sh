# shellcheck shell=bash
# Calls that the operating system disturbed are kept out of the fit, and accounted for by cause.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile disturbed.c -g
start_target ./disturbed
begin_work
# A replayed p99 takes 299 evenly sampled calls. While the recorder is short of CPU time it captures
# fewer, and it takes a longer recording to even that out.
has_even_sample() {
  microflow query --json "SELECT sum(weight) * sum(weight) / sum(weight * weight) AS calls
    FROM calls WHERE status = 'verified'" | is_true - '.rows[0].calls >= 550'
}
start_recorder -p "$target" -e work --budget off --captures 800 --profile off
wait_until reports '.completed >= 50000'
wait_until has_even_sample
stop_recorder
begin_work
await_work
stop_target

sqlite3 microflow.data 'SELECT part FROM split_histograms' >parts.txt
has_text parts.txt page-fault
# On a busy machine, preempted calls push the faulting ones out of the slowest 1%.
check_replay '.tail_split | .causes["page-fault"] + .causes.preempted > 0 and .system_ns > 0
  and (.input_ns + .state_ns + .system_ns + .unexplained_ns - .p99_ns | fabs) < 1' \
  --scenario best,fitted -r 1
check replay.json '.functions[0] | .fit.held_out.p90.target_ns < .tail_split.p99_ns'
microflow replay --scenario best,fitted -r 1 >replay.txt
has_text replay.txt "Production's p99 of .* input .* machine state .* operating system .* Disturbed"
# The application's own latencies include the operating system's part, so they are not split.
seq 5000 6000 >own.ns
check_replay '.tail_split == null' --scenario best,fitted -r 1 --fit-to own.ns
