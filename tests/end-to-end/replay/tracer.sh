# shellcheck shell=bash
# The tracer sees the instructions and the accesses that trap-flag stepping sees.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/redis.sh
source "$TESTS/lib/redis.sh"
need_privilege

agree() { "$BUILD/compare-traces" microflow.data "$1"; }

compile control_flow.c
record_work ./control_flow -e recursive tail_direct loops_to_entry has_cold_part has_data_inside \
  tail_indirect
agree 10

compile arguments.cpp -g -O0 -fstack-protector-all
record_work ./arguments -e large wide containers describe
agree 5

# Bound lazily, the first calls go through the dynamic linker, which saves the vector registers.
compile strings.c
record_work ./strings -e uses_strings sorts_and_prints
agree 20

start_redis
fill_redis 0 20000
start_load 20000 zrank ranking member:__rand_int__
record_until '.verified >= 25' -p "$redis_pid" -e zsetRank dictFind --budget off --captures 50
stop_load
stop_redis
agree 50
