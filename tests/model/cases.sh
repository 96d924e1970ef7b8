# shellcheck shell=bash
# The recordings on which the CPU model is compared with the real CPU. Needs common.sh and redis.sh.

kernel_rows() { grep -v '^#' "$TESTS/model/kernels.txt"; }

# record_fixture FIXTURE [MORE FUNCTIONS...]: records the fixture's kernels into FIXTURE.data.
record_fixture() {
  local names
  mapfile -t names < <(kernel_rows | awk -v fixture="$1" '$3 == fixture { print $1 }')
  compile "$1.c" -g -lm -Wl,-z,now
  record_work "./$1 5" -e "${names[@]}" "${@:2}" -o "$1.data"
}

record_kernels() {
  grep -qw avx2 /proc/cpuinfo || skip 'the kernels need AVX2'
  record_fixture kernels long_call
  record_fixture more_kernels
  record_fixture varied_kernels
  record_fixture held_out
}

# Records two functions of Redis, into dictFind.data and zsetRank.data.
# shellcheck disable=SC2154  # redis.sh sets redis_pid
record_redis() {
  start_redis
  fill_redis 500000 200000
  start_load 500000 get key:__rand_int__
  microflow record -p "$redis_pid" -e dictFind -d 5s -o dictFind.data 2>/dev/null
  stop_load
  start_load 200000 zrank ranking member:__rand_int__
  microflow record -p "$redis_pid" -e zsetRank -d 5s -o zsetRank.data 2>/dev/null
  stop_load
  stop_redis
}

# Prints "RECORDING FUNCTION STATE CALLS SET" for each case.
case_rows() {
  kernel_rows | awk '{ print $3 ".data", $1, $2, 5, $3 == "held_out" ? "held-out" : "tuned" }'
  local function state
  for function in dictFind zsetRank; do
    for state in best recorded-order dram; do echo "$function.data $function $state 400 redis"; done
  done
}

# write_assembly RECORDING FUNCTION CALLS [ID...]: into trace.s, a region for each call. llvm-mca
# would charge 100 cycles for each call and endbr64, so it gets a jump and a nop in their place.
write_assembly() {
  "$BUILD/judge-model" bytes "$1" "$2" best "${@:3}" | sed 's/^# call$/0x0f 0x0b/' |
    llvm-mc-19 --disassemble |
    sed -E 's/^\tcallq?\t/\tjmp\t/; s/^\tendbr64/\tnop/
      s/^\tud2$/# LLVM-MCA-END\n# LLVM-MCA-BEGIN/' | sed '0,/LLVM-MCA-END/d' >trace.s
}

run_mca() {
  llvm-mca-19 --mcpu=native --iterations=1 --all-views=false --summary-view trace.s 2>mca.err ||
    fail "llvm-mca failed: $(head mca.err)"
}
