# shellcheck shell=bash
# A replay restores memory before each call, checks the results, and lets no system call out of the
# sandbox.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile effects.c
# The recorder is stopped while the target works, so it reads memory only after the calls are over.
start_target ./effects
start_recorder -p "$target" --budget off -e sort_in_place writes_file waits_for_lock \
  follows_pointer reads_clock maps_memory counts takes_double returns_nothing needs_extension \
  raw_call
work_while_recorder_is_stopped
cp microflow.data original.data

# A sort that found its input sorted would return 0.
check_calls 'all(.status == "verified" and .return > 0 and .compared.bytes > 200)' -e sort_in_place
for _ in 1 2; do
  check_replay '.verified == 20 and .scenarios.best.latency_ns.p50 > 0' -e sort_in_place
done

# left_out FUNCTION COUNT STATUS REASON
left_out() {
  check_calls "all(.status == \"$3\" and (.detail | test(\"$4\")))" -e "$1"
  check_replay ".replayed == 0 and .excluded == {\"$3\": $2}
    and ([.scenarios[].latency_ns[]] | all(. == null))" -e "$1"
}
left_out writes_file 20 syscall openat
left_out waits_for_lock 3 needs-hold 'memory had changed.*still running'
left_out follows_pointer 3 needs-hold 'memory had changed.*invalid memory access'
left_out counts 20 needs-hold 'long-lived'
left_out takes_double 20 needs-hold 'floating-point'
(($(stat -c %s written) == 20))

check_replay '.verified == 20' -e reads_clock
check_replay '.verified == 20 and .with_emulated_syscalls == 20' -e maps_memory
check_replay '.verified == 0 and .unchecked == 20 and .replayed == 20' -e returns_nothing

microflow replay -r 1 >replay.txt
has_text replay.txt '20 syscall, left out: makes the system call openat'
cmp microflow.data original.data

# change_first_call FUNCTION COLUMN HEX: overwrites the start of what its first argument points to.
change_first_call() {
  sqlite3 microflow.data "
    UPDATE call_buffers
    SET $2 = CAST(substr($2, 1, 32) || X'$3' || substr($2, 33 + length(X'$3')) AS BLOB)
    WHERE slot = 1 AND call = (SELECT min(calls.id) FROM calls
      JOIN functions ON functions.id = function WHERE name = '$1')"
}

change_first_call sort_in_place at_exit ffffffff
check_replay '.verified == 19 and .excluded == {"diverged": 1}' -e sort_in_place

change_first_call needs_extension at_entry 58
sqlite3 microflow.data "UPDATE runs SET cpu_features = cpu_features || ' avx1024'"
microflow replay -e needs_extension >replay.txt 2>replay.err
has_text replay.txt '19 of 20 .* 1 fault, left out: this CPU lacks AMD3DNOW'
has_text replay.err 'this CPU lacks avx1024'

# Replayed code may not even make the system calls that the runner itself makes, such as write and
# exit.
for call in write:01 kill:3e fork:39 exit_group:e7 socket:29; do
  change_first_call raw_call at_entry "${call#*:}00000000000000"
  microflow replay -e raw_call -r 1 >replay.txt
  has_text replay.txt "19 of 20 .* makes the system call ${call%:*} "
done

cp original.data microflow.data
microflow replay -e sort_in_place -r 2 --scenario best -o timed.data >/dev/null
(($(sqlite3 timed.data "SELECT count(latency_ns) FROM executions WHERE scenario = 'best'") == 40))
check_replay '.verified == 20' -i timed.data -e sort_in_place
check_replay '.captured == 1 and (.scenarios | keys) == ["best"]' --scenario best \
  --call "$(sqlite3 microflow.data 'SELECT min(id) FROM calls')"
expect_error 'would replace the input' microflow replay -o microflow.data
expect_error "'worst' is not a scenario" microflow replay --scenario worst
expect_error 'CPU 8000 is offline' microflow replay -C 8000
expect_error 'has no call 99999' microflow replay --call 99999
