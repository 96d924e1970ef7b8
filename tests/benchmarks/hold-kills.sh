# shellcheck shell=bash
# The recorder and its helper are killed or stopped 500 times while they hold a server's thread.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/server.sh
source "$TESTS/lib/server.sh"
need_privilege

compile server.c
start_server handle
disturb_holds 500
begin_work
await_work
target 'failed or short system calls, lost signals and wrong replies' \
  "$(awk -F '[ ,]+' '$1 == "faults" { print $2 + $5 + $8 }' target.out)" 'x == 0'
stop_target
