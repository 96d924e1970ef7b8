# shellcheck shell=bash disable=SC2016 # jq's variables
# Held calls that make system calls are recorded with their results, and replay in every command.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/server.sh
source "$TESTS/lib/server.sh"
need_privilege

for change in 1 2 3 0; do
  compile server.c -g -DCHANGE=$change
  cp server server-$change
done
# hold FUNCTION FILTER OPTIONS...
hold() {
  start_server "$1"
  record_until "$2" -p "$target" -e "$1" --capture hold --budget off --max-pause 500ms "${@:3}"
  stop_server
}
# A call during which the server takes a signal, or that the recording's end cuts off, is left out.
readonly nearly_all='.verified >= 0.9 * .captured and (.excluded | keys) - ["not-captured"] == []'

echo 'each form of system call is played back, and bytes that come from a clock are not compared'
hold roam '.captured >= 20' --captures 20
check_replay "$nearly_all and .with_emulated_syscalls == 0" -r 1 --scenario best,recorded-order
check_calls 'map(select(.status == "verified"))[0].system_calls | map(.name) as $names
  | all("sendmsg", "poll", "recvmmsg", "fcntl", "rt_sigprocmask", "mmap", "futex"; IN($names[]))
    and any(.name == "newfstatat" and .result == -2)'

echo 'rdtsc, rdrand and cpuid give the same values in every run, so paths and pages are the same'
hold gamble '.captured >= 20' --captures 20
check_replay "$nearly_all"' and .scenarios.best.left_out == 0' -r 2 --scenario best
microflow replay --binary server-0 --scenario best -r 6 --fail-above p50=100000% \
  --min-verified 80% >/dev/null

echo 'what another thread writes while a call waits for it is played back'
hold ask '.captured >= 20' --captures 20
check_calls 'any(.status == "verified" and any(.system_calls[]; .name == "poll"))'

echo 'what cannot be recorded is refused by name, or by its limit'
hold unlisted '.captured >= 3'
check_calls 'any(.status == "syscall" and (.detail | test("prctl, which cannot be recorded")))'
hold chatty '.captured >= 3'
check_calls 'any(.detail | test("limit of 256 system calls"))'
hold bulky '.captured >= 3'
check_calls 'any(.detail | test("system calls pass more than the limit of 1.05 MB"))'

echo 'a call whose data another thread changes is raced, and is timed'
hold racing '.raced >= 5'
check_replay '.raced >= 5 and .replayed >= .raced + .verified
  and .scenarios.best.calls == .replayed' -r 1 --scenario best

echo 'live capture gives up and names the command; auto holds'
start_server handle
microflow record -p "$target" -e handle -d 3s --budget 50% 2>live.err
grep -qx " *perf microflow record -p $target -e 'handle' --capture auto" live.err
check_report '.captured < 500 and .verified == 0 and .pause_ns == null'
record_until '.verified >= 40' -p "$target" -e handle --capture auto --budget off --captures 50 \
  --max-pause 500ms --widen 1M
stop_server
has_text recorder.err 'data that calls read and wrote through system calls'
check_report "$nearly_all"' and .user_latency_ns.p50 < .latency_ns.p50 and .stands_for.calls > 0.8'
check_calls 'all(.origin == "held") and (map(select(.status == "verified")) | all(
  (.system_calls | map(.name)) == ["epoll_wait", "read", "pread64", "writev"]
  and .system_calls[3].result == 40 and all(.system_calls[]; .kernel_ns > 0)))'
check_replay "$nearly_all"' and .with_emulated_syscalls == 0 and .production.kernel_ns.p50 > 0' -r 2
microflow replay -r 1 --scenario best --html replay.html >replay.txt
has_text replay.txt 'user .* kernel .* recorded'
microflow explain --scenario best --json >explain.json
check explain.json '.notes | any(test("System calls are played back"))'
microflow explore --time 3s --json >explore.json
check explore.json '.paths | any(.status == "verified")'

echo 'a build that sends other bytes is wrong, and one with other system calls is undecided'
# gate STATUS BUILD PATTERN
gate() {
  local status=0
  microflow replay --binary "$2" --scenario best -r 6 --fail-above p50=100000% \
    --min-verified 80% >gate.txt || status=$?
  ((status == $1)) || fail "exit status $status for $2: $(cat gate.txt)"
  has_text gate.txt "$3"
}
gate 1 server-1 'as byte 0 of a writev where production sent'
gate 3 server-2 'other system calls'
gate 0 server-3 'verified in both builds'

echo 'a damaged tape is refused, and a stripped copy has none'
cp microflow.data damaged.data
sqlite3 damaged.data "UPDATE tapes SET data = substr(data, 1, length(data) - 3)"
expect_error 'damaged.data is damaged: the tape of call' microflow replay -i damaged.data
microflow merge microflow.data --strip memory -o stripped.data
[[ $(sqlite3 stripped.data 'SELECT count(*) FROM tapes') == 0 ]]

echo 'kills and stops of the recorder do the server no harm'
start_server handle
disturb_holds 20
stop_server
