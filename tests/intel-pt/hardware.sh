# shellcheck shell=bash
# `make test-hardware`: what only a CPU with Intel PT can show. Run it as root.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
[[ -e /sys/bus/event_source/devices/intel_pt ]] || skip 'this machine has no Intel PT'

# Each slow call takes tens of microseconds, so its trace fits in the ring.
readonly length=20000
compile paths.c -g

# check_paths [OPTIONS...]: the paths of the long call and of the call that rebuilds the table. Each
# file must hold exactly one, and it must come from Intel PT and not from a replay.
check_paths() {
  microflow report --tails --json "$@" >tails.json
  jq ".tails[] | select(.args.length == $length).path" tails.json >long.json
  jq '.tails[] | select(.args.stale > 0).path' tails.json >stale.json
  check long.json '.source == "pt" and .frames[0].name == "handle" and .coverage > 0.5'
  check stale.json '.source == "pt" and any(.frames[]; .name == "rebuild")'
  # Every call of mix() is there, unless a gap says otherwise.
  check long.json ".coverage < 1 or
    ([.frames[] | select(.name == \"mix\")] | length) == $length + 1"
  check long.json '.parting | test("loop at checksum")'
  check stale.json '.coverage < 1 or (.parting | test("loop at rebuild.*never in a typical call"))'
  check stale.json '[.frames[] | select(.gap).name] | index("code that perf cannot read") == null'
  check stale.json '.history | any(.name == "handle")'
}

echo 'A snapshot that the trigger asks for, of a running process'
record_work "./paths $length 1 200000" -e handle --tail 5us --pt on --before 1ms
check_paths

echo 'The same, of a command that is launched'
microflow record -e handle --budget off --tail 5us --pt on --before 1ms -- \
  ./paths $length 1 200000
check_paths

echo 'A trace that the user records'
start_target ./paths $length 1 200000
start_recorder -p "$target" -e handle --budget off --tail 5us --pt off
perf record -e intel_pt/cyc=1/u -o perf.data -p "$target" -- \
  bash -c 'echo >target.in; until grep -q done target.out; do sleep 0.05; done'
stop_recorder
stop_target
check_paths --perf-data perf.data --before 1ms
