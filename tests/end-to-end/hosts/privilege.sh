# shellcheck shell=bash
# Only recording needs privilege; a lack of it is named; the runner has none.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
need_privilege
((EUID == 0)) || skip 'changing user takes root'

compile counted.c
cp "$BUILD/bin/perf-microflow" .
chmod 777 .

SUDO_UID=65534 SUDO_GID=65534 record_work './counted 50' -e scale
[[ $(stat -c '%u %a' microflow.data) == '65534 600' ]]
cp microflow.data before.data
as_nobody ./perf-microflow replay --json >replay.json
check replay.json '.functions[0].verified == 50'

expect_error 'missing CAP_BPF and CAP_PERFMON' \
  as_nobody ./perf-microflow record -e scale -- ./counted
start_target ./counted 50
expect_error 'missing CAP_SYS_PTRACE' as_nobody ./perf-microflow record -e scale -p "$target"
cmp microflow.data before.data

as_nobody ./perf-microflow list -x ./counted scale >list.txt
has_text list.txt 'scale.*Costs are unavailable: .*missing CAP_BPF and CAP_PERFMON'
as_nobody ./perf-microflow doctor >doctor.txt
has_text doctor.txt 'privilege missing .*CAP_BPF.* Fix: .*sandbox ok'

# H30: with_capabilities LIST COMMAND...
with_capabilities() { as_nobody --inh-caps "$1" --ambient-caps "$1" "${@:2}"; }
own=(./perf-microflow record -e scale --budget off -o own.data -- ./counted 50)
expect_error 'missing CAP_PERFMON Run' with_capabilities +bpf "${own[@]}"
expect_error 'missing CAP_BPF Run' with_capabilities +perfmon "${own[@]}"
expect_error 'missing CAP_SYS_PTRACE' \
  with_capabilities +bpf,+perfmon ./perf-microflow record -e scale -p "$target"
if with_capabilities +bpf,+perfmon "${own[@]}" 2>own.err; then
  check_report '.completed == 50' -i own.data
else
  has_text own.err 'not permitted to attach uprobes: missing CAP_SYS_ADMIN'
fi

start_recorder -p "$target" -e scale --budget off
begin_work
await_work
is_sandboxed() {
  runner=$(pgrep --parent "$recorder" microflow-run) && grep -q '^Seccomp:.2' "/proc/$runner/status"
}
wait_until is_sandboxed
has_text "/proc/$runner/status" 'Uid:.65534.65534.*CapPrm:.0+ CapEff:.0+ .*NoNewPrivs:.1'
[[ $(ls "/proc/$runner/fd") == 0 ]]
stop_recorder
