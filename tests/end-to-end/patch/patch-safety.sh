# shellcheck shell=bash
# A patched process comes to no harm from a killed recorder, from another tool's breakpoints, or
# from its own seccomp filter.
# Which jumps fit depends on where the heap is, so address randomisation is turned off.
[[ -n ${IS_LAYOUT_FIXED:-} ]] || IS_LAYOUT_FIXED=yes exec setarch --addr-no-randomize bash "$0"
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/patch.sh
source "$TESTS/lib/patch.sh"
need_privilege

build_restless
start_restless plain
patching=(-p "$target" -e mix --probes patch --budget off --capture none)

echo 'a later recorder removes the jumps of one that was killed'
start_recorder "${patching[@]}"
wait_until reports '.probes == "patch" and .completed > 1000 and .abandoned > 0'
kill -KILL "$recorder"
wait "$recorder" || true
is_patched restless
record_until '.completed > 0' -p "$target" -e mix
has_text recorder.err 'removed [0-9]+ jumps that an earlier recorder left'
is_restored restless

echo "a second recorder gets uprobes, which leave the first one's jumps working"
start_recorder "${patching[@]}" -o first.data
first=$recorder
record_until '.completed > 0' -p "$target" -e take --probes patch
check_report '.probes == "kernel" and any(.notes[]; test("another recorder is patching"))'
recorder=$first stop_recorder

echo 'uprobes that come and go on the instructions whose bytes a jump uses'
start_recorder -p "$target" -e mix --max-probed 10% --capture none -o first.data
first=$recorder
record_until '.completed > 20000' "${patching[@]}"
recorder=$first stop_recorder

echo 'kills at random moments'
kill_patchers 15 600 >/dev/null
record_until '.completed > 0' "${patching[@]}"
is_restored restless
stop_restless

echo 'a seccomp filter'
start_restless seccomp
record_until '.completed > 0' -p "$target" -e mix --probes patch
check_report '.probes == "kernel" and any(.notes[]; test("seccomp filter"))'
stop_restless
