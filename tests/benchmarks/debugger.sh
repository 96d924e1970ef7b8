# shellcheck shell=bash
# For how long after a debugger attaches our breakpoints are still there for it to find.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

compile intruder.c
compile daemon.c -no-pie
start_target ./daemon
begin_work
for method in default perf; do
  MICROFLOW_UPROBES=$method start_recorder -p "$target" -e serve --budget off
  # The last site, which is also the last to be removed.
  address=$(sqlite3 -cmd '.timeout 5000' microflow.data 'SELECT max(address) FROM probe_sites')
  for _ in {1..50}; do
    sleep "0.1$((RANDOM % 10))$((RANDOM % 10))"
    ./intruder time "$target" "$address"
  done | sort -n >times.txt
  stop_recorder
  show "$method uprobes: median ms until the probes are out" \
    "$(calculate "$(sed -n 25p times.txt) / 1000")"
  show "$method uprobes: longest of 50" "$(calculate "$(tail -n 1 times.txt) / 1000")"
done
