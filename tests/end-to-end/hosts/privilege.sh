# shellcheck shell=bash disable=SC2016 # an inner shell's variables
# Only recording needs privilege, a missing capability is named, and the runner has no privilege.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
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

# with_capabilities LIST COMMAND...: runs it as nobody, with only those capabilities.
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

# The setting belongs to a PID namespace, so the machine's own stays as it is.
with_memfd_noexec() {
  unshare --pid --fork --mount-proc sh -c 'echo "$0" >/proc/sys/vm/memfd_noexec && "$@"' "$@"
}
if [[ -w /proc/sys/vm/memfd_noexec ]]; then
  with_memfd_noexec 1 ./perf-microflow replay -i before.data -r 1 --json >replay.json
  check replay.json '.functions[0].verified == 50'
  expect_error 'vm.memfd_noexec = 2 forbids' \
    with_memfd_noexec 2 ./perf-microflow replay -i before.data
fi

start_recorder -p "$target" -e scale --budget off
begin_work
await_work
is_sandboxed() {
  runner=$(pgrep --parent "$recorder" microflow-run) && grep -q '^Seccomp:.2' "/proc/$runner/status"
}
wait_until is_sandboxed
has_text "/proc/$runner/status" 'Uid:.65534.65534.*CapPrm:.0+ CapEff:.0+ .*NoNewPrivs:.1'
echo "besides its socket, it has only what it needs to read the target's pages"
find "/proc/$runner/fd" -type l ! -name 0 -printf '%M %l\n' >descriptors.txt
expect_no_match -Ev "^lr-x-+ /proc/$target/(mem|pagemap)$|userfaultfd" descriptors.txt
stop_recorder
