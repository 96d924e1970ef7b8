# shellcheck shell=bash
# What patched probes cost beside bpftrace, and how well they time short functions.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

compile hot.c
per_call() { awk '$1 == "stalled" { print $4 }' target.out; }
# finish_loop FILE: runs the loop, and adds its time per call to the file.
finish_loop() {
  begin_work
  sleep 0.5
  await_work
  per_call >>"$1"
}
for _ in 1 2 3 4 5; do
  start_target ./hot 0.5
  finish_loop unprobed.ns
  stop_target

  start_target ./hot 0.5
  start_recorder -p "$target" -e starts_with_mov --probes patch --budget off --capture none
  finish_loop patched.ns
  stop_recorder
  stop_target
  check_report '.probes == "patch"'

  # A second after the recorder's death, the stubs go idle.
  start_target ./hot 0.5
  start_recorder -p "$target" -e starts_with_mov --probes patch --budget off --capture none
  kill -KILL "$recorder"
  wait "$recorder" 2>/dev/null || true
  sleep 1.1
  finish_loop idle.ns
  stop_target

  start_target ./hot 0.5
  bpftrace -p "$target" -e 'uprobe:./hot:starts_with_mov { @began[tid] = nsecs }
    uretprobe:./hot:starts_with_mov /@began[tid]/ {
      @ns = hist(nsecs - @began[tid]); delete(@began[tid]) }' &>/dev/null {target_input}>&- &
  tracer=$!
  wait_until has_breakpoints "$target" hot
  sleep 0.5
  finish_loop bpftrace.ns
  kill $tracer
  wait $tracer || true
  stop_target
done
added() { calculate "$(median <"$1.ns") - $(median <unprobed.ns)"; }
show 'ns added to a call by bpftrace, and by a patch' "$(added bpftrace) $(added patched)"
target "a patched call's cost / bpftrace's" "$(calculate "$(added patched) / $(added bpftrace)")" \
  'x <= 0.02'
target 'an idle stub, ns' "$(calculate "$(added idle) / 2")" 'x < 3'

compile quick.c -g
own_times() { ./quick "$@" | sed -n 's/^own //p'; }
# compare FUNCTION NS: sets the number of steps so that the function takes about that long.
compare() {
  local steps column quantile ours own
  steps=20
  for _ in 1 2 3; do
    read -r own _ < <(own_times "$1" "$steps" 20000)
    steps=$(awk "BEGIN { print int($steps * $2 / ($own + 1)) + 1 }")
  done
  rm -f own.txt ours.txt
  for _ in 1 2 3 4 5; do
    own_times "$1" "$steps" 30000 >>own.txt
    start_target ./quick "$1" "$steps" 30000
    start_recorder -p "$target" -e "$1" --probes patch --capture none
    begin_work
    sleep 0.4
    await_work
    stop_recorder
    stop_target
    check_report '.probes == "patch"'
    jq <report.json -r '.functions[0].latency_ns | "\(.p50) \(.p90)"' >>ours.txt
  done
  for column in 1:p50 2:p90; do
    quantile=${column#*:}
    own=$(cut -d ' ' -f "${column%:*}" own.txt | median)
    ours=$(cut -d ' ' -f "${column%:*}" ours.txt | median)
    target "$1, about $2 ns: $quantile, against its own $own ns" "$ours" \
      "(x - $own) ^ 2 <= 25 || (x / $own - 1) ^ 2 <= 0.01"
  done
}
for ns in 50 200 1000; do compare compute $ns; done
# One miss of all caches takes longer than the first two, so their list has only 2 MB.
for ns in 50 200; do NODES=32768 compare chase $ns; done
compare chase 1000

compile workloads.cpp -g -lsqlite3
for _ in 1 2 3 4 5; do
  ./workloads sqlite3_step 1 >/dev/null
  median <own.ns >>alone.ns
  record_work './workloads sqlite3_step 1' -e sqlite3_step --probes patch --capture none
  check_report '.probes == "patch"'
  median <own.ns >>while-patched.ns
done
target "sqlite3_step: own p50 while every call is patched / $(median <alone.ns) ns unprobed" \
  "$(calculate "$(median <while-patched.ns) / $(median <alone.ns)")" 'x <= 1.1'

echo 'a handler of about 400 ns that is called 100,000 times a second, at the default budget'
steps=300
read -r own_p50 _ own_p99 < <(own_times on_tick $steps 300000)
start_target ./quick on_tick $steps 300000
start_recorder -p "$target" -e on_tick --probes patch --tail p99.9
begin_work
sleep 3
await_work
stop_recorder
stop_target
microflow report --json | jq '.functions[0]' >report.json
target 'share of its calls that were timed or sampled' \
  "$(calculate "$(jq .entries report.json) / 300000")" 'x == 1'
target 'p50 / own' "$(calculate "$(jq .latency_ns.p50 report.json) / $own_p50")" \
  'x >= 0.85 && x <= 1.15'
target 'p99 / own' "$(calculate "$(jq .latency_ns.p99 report.json) / $own_p99")" \
  'x >= 0.85 && x <= 1.15'
