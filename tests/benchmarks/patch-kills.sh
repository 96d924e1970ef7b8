# shellcheck shell=bash
# A patching recorder is killed 1,000 times, at random moments from its start to its end.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/patch.sh
source "$TESTS/lib/patch.sh"
need_privilege

build_restless
start_restless plain
show 'kills after which jumps were in the code' "$(kill_patchers "${KILLS:-1000}" 400)"
show 'mappings that the target has at the end' "$(wc -l <"/proc/$target/maps")"
begin_work
await_work
target 'wrong results and interrupted system calls' \
  "$(awk -F '[ ,]+' '$1 == "wrong" { print $2 + $4 }' target.out)" 'x == 0'
stop_target

echo 'in a guest with Linux 6.1'
directory=$(realpath --relative-to="$TESTS/.." "$BUILD")
env -u MAKEFLAGS make -C "$TESTS/.." BUILD="$directory" "$directory/kernels/6.1/vmlinuz"
mkdir -p tests/{kernels,lib}
cp "$TESTS"/lib/{common,patch}.sh tests/lib
cp "$TESTS/kernels/kills.sh" tests/kernels
cp "$BUILD/bin/perf-microflow" .
"$TESTS/../scripts/in-kernel" "$BUILD/kernels/6.1" bash tests/kernels/kills.sh "${GUEST_KILLS:-40}"
target 'no harm was done; kills after which jumps were in the code' "$(cat left.txt)" 'x > 0'
