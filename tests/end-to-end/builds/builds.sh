# shellcheck shell=bash disable=SC2016 # jq's variables
# replay --binary: other builds of the same source verify, and planted changes are found.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

# build NAME SOURCE FLAGS...
build() {
  compile "$2" -g "${@:3}"
  mv "${2%.*}" "$1"
}
# try STATUS BUILD FILTER OPTIONS...
try() {
  local status=0
  microflow replay --json --binary "$2" --scenario "${SCENARIOS:-best}" -r "${RUNS:-2}" "${@:4}" \
    >replay.json || status=$?
  ((status == $1)) || fail "exit status $status for $2: $(jq -c . replay.json | cut -c 1-3000)"
  check replay.json ".gate as \$gate | .functions | length > 0 and all($3)"
}
all_verify='.verified > 90 and .new_verified == .verified and .scenarios.best.comparison.verdict'

build recorded rebuilt.c
record_work './recorded 250' -e handle --captures 250
build faster rebuilt.c -O3 -fno-toplevel-reorder -ffunction-sections -DSWAP_THREAD_LOCALS
COMPILER=clang build clang rebuilt.c -fuse-ld=lld
build memo rebuilt.c -DMEMO
for other in recorded faster clang memo; do try 0 $other "$all_verify"; done
SCENARIOS=best,adverse,fitted try 0 faster "$all_verify" --baseline clang -o both.data
microflow diff both.data:adverse-baseline both.data:adverse >/dev/null
RUNS=6 try 0 faster '$gate.result == "pass"' --fail-above p50=100000%

build wrong rebuilt.c -DWRONG_RARELY
try 1 wrong '[.wrong_calls[].args.key] | sort == [7, 207]'
try 1 wrong '$gate.result == "fail"' --fail-above 1000% --inconclusive pass
microflow replay --binary wrong --scenario best -r 1 >wrong.txt || true
has_text wrong.txt 'WRONG.* call [0-9]+: [(]key=7, .*"request 7".* B: leaves "odd" in .reply->label'

build kernel rebuilt.c -DCALLS_KERNEL_RARELY
try 3 kernel '.new_excluded.syscall == 5 and ($gate.reason | test("system calls"))' \
  --fail-above p50=100000%

build further rebuilt.c -DREADS_FURTHER
try 3 further '.new_verified == 0 and .wrong == 0 and ($gate.reason | test("min-verified"))' \
  --fail-above 1000%

build reordered rebuilt.c -DREORDER
try 0 reordered "$all_verify"' and .layouts.converted[0].name == "item"'
build constructed rebuilt.c -DCONSTRUCTED
expect_error '`started` needs a constructor' microflow replay --binary constructed
build fixed rebuilt.c -fno-pie -no-pie
expect_error 'build it with -fPIE' microflow replay --binary fixed
expect_error 'no function handle' microflow replay --binary "$(type -P true)"
expect_error 'not an ELF file' microflow replay --binary "$TESTS/lib/common.sh"
cp faster headless
printf '\0\0' | dd of=headless bs=1 seek=56 conv=notrunc status=none # no program headers
expect_error 'no code to load' microflow replay --binary headless
expect_error 'are for --binary' microflow replay --fail-above 5%

# With --widen, the recording has what the build `further` needs: a neighbouring page, and a library
# function that production never called.
record_work './recorded 100' -e handle --widen 1,256K
try 0 further "$all_verify"

# Virtual calls and containers, in a program and in a library.
build program shapes.cpp -O1
record_work ./program -e measure
build program_3 shapes.cpp -O3
try 0 program_3 "$all_verify"
build skewed shapes.cpp -O3 -DSKEW=1
try 1 skewed '.wrong == 132 and .new_verified == 68'

build libshapes.so shapes.cpp -O1 -DONLY_LIBRARY -shared -fPIC
build user shapes.cpp -DONLY_MAIN -L. -lshapes -Wl,-rpath,"$PWD"
record_work ./user -e measure
build libshapes_3.so shapes.cpp -O3 -DONLY_LIBRARY -shared -fPIC
try 0 libshapes_3.so "$all_verify"
