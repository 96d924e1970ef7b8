# shellcheck shell=bash
# `record --pt on`, from the trigger to the stored path, with stand-ins only for the hardware: a
# made-up PMU, a software event for the real `perf record`, and an encoded trace for `perf script`.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
if [[ -z ${IN_NAMESPACE:-} ]]; then
  unshare --mount true || skip 'making up a PMU takes CAP_SYS_ADMIN'
  IN_NAMESPACE=1 exec unshare --mount bash "$0"
fi

readonly devices=/sys/bus/event_source/devices
mkdir -p devices/intel_pt stand-in scratch
echo 9999 >devices/intel_pt/type
for device in "$devices"/*; do
  [[ $device == */intel_pt ]] || ln -s "$(realpath "$device")" devices/
done
mount --bind devices $devices

compile paths.c -g -no-pie
REAL_PERF=$(command -v perf)
export REAL_PERF
cat >stand-in/perf <<'END'
#!/bin/bash
echo "$*" >"$1.arguments"
if [[ $1 == record ]]; then
  words=("${@/--event=*/--event=dummy:u}")
  exec "$REAL_PERF" "${words[@]/--snapshot=*/--verbose}" 2>perf.err
fi
# A short call can be caught too, and would end before the encoded trace's first function.
read -r call thread start < <(sqlite3 -separator ' ' microflow.data 'SELECT call, tid, perf_start_ns
  FROM tails JOIN calls ON calls.id = call JOIN threads ON threads.id = thread
  WHERE latency_ns > 10000 ORDER BY latency_ns')
echo "$call" >call.txt
"$BUILD/encode-pt" encoded.data "$thread" handle 5 "$start" trap serve ./paths 15 >trees.json
exec "$REAL_PERF" "${@/--input=*/--input=encoded.data}"
END
chmod +x stand-in/perf

PATH=$PWD/stand-in:$PATH TMPDIR=$PWD/scratch \
  record_work './paths 30000 3 20000' -e handle --tail 2us --pt on --before 2ms
has_text record.arguments "--event=intel_pt//u .*--snapshot=[0-9]+ --pid=$target "
has_text perf.err 'ctl_fd: "ping.*ctl_fd: "snapshot.*ctl_fd: "stop'
microflow report --tails --call "$(<call.txt)" --json >tails.json
check tails.json '.tails[0].path | .source == "pt" and any(.history[]; .name == "handle")
  and any(.frames[]; .name == "checksum")'
[[ -z $(ls -A scratch) ]]

# The rings are locked in memory.
without_locking() (
  ulimit -l 64
  PATH=$PWD/stand-in:$PATH setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock perf-microflow "$@"
)
if (($(</proc/sys/kernel/perf_event_paranoid) >= 0)); then
  expect_error 'pt on: .*without CAP_IPC_LOCK' \
    without_locking record -e handle --tail 2us --pt on -- ./paths
  without_locking doctor >doctor.txt
  has_text doctor.txt 'intel_pt missing .*CAP_IPC_LOCK'
fi

# If perf cannot trace, --pt on fails, and --pt auto says why and goes on.
printf '#!/bin/sh\necho Device or resource busy >&2\nexit 1\n' >stand-in/perf
record_with_pt() {
  PATH=$PWD/stand-in:$PATH perf-microflow record -e handle --tail 2us --pt "$1" -- ./paths
}
expect_error 'pt on: .*busy.*beside another trace' record_with_pt on
record_with_pt auto 2>auto.err
has_text auto.err 'no Intel PT, so .*replaying.*busy'
