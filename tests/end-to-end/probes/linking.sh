# shellcheck shell=bash
# However a program is compiled and linked, its calls count the same and replay.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

try() {
  echo "trying ${COMPILER:-gcc} $*"
  compile counted.c "$@"
  record_work './counted 200 0 3' -e scale
  check_report '.completed == 600 and .abandoned == 0 and .unpaired == 0'
  check_calls 'all(.return == 3 * .args.arg0 * .args.arg0 + .args.arg0)
    and (map(.thread) | unique | length) > 1'
  check_replay '.verified == .captured' -r 1
}

for linker in bfd lld; do
  try -fuse-ld=$linker -fPIE -pie
  try -fuse-ld=$linker -fno-PIE -no-pie
  try -fuse-ld=$linker -static
done
try -fcf-protection=full -fstack-protector-all
try -fcf-protection=full -O0
COMPILER=clang try -fcf-protection=full

# With address randomisation off, the target's libraries lie where the runner's own stack would.
compile counted.c
record_work 'setarch -R ./counted 50' -e scale
setarch -R perf microflow replay --json >replay.json
check replay.json '.functions[0].verified == 50'

# The way of attaching that kernels before 6.10 get.
MICROFLOW_UPROBES=perf try
