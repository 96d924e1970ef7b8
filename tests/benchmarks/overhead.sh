# shellcheck shell=bash
# How much time probes take from a hot loop, by the loop's own clock, compared with bpftrace.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

compile hot.c

# Each of these runs the loop for $1 seconds, and prints its stalled share and its time per call.
own_figures() { awk '$1 == "stalled" { print $2, $4 }' target.out; }
unprobed() {
  ./hot "$1" >target.out
  own_figures
}
under_microflow() {
  start_target ./hot "$1"
  start_recorder -p "$target" -e "$function" "${@:2}"
  begin_work
  wait_for_text_quietly
  stop_recorder
  stop_target
  own_figures
}
under_bpftrace() {
  start_target ./hot "$1"
  bpftrace -p "$target" -e "BEGIN { printf(\"attached\n\") }
    uprobe:./hot:$function { @began[tid] = nsecs }
    uretprobe:./hot:$function /@began[tid]/ {
      @ns = hist(nsecs - @began[tid]); delete(@began[tid]) }" \
    >bpftrace.out 2>&1 {target_input}>&- &
  local tracer=$!
  wait_until has_breakpoints "$target" hot
  sleep 0.5
  begin_work
  wait_for_text_quietly
  kill $tracer
  wait $tracer || true
  stop_target
  own_figures
}
# Polling would take the loop's CPU now and then.
wait_for_text_quietly() {
  sleep "$seconds"
  await_work
}
column_median() { cut -d ' ' -f "$1" "$2" | median; }

function=starts_with_mov seconds=5
for _ in 1 2 3 4 5; do
  unprobed $seconds >>unprobed.txt
  under_microflow $seconds >>default.txt
  microflow report --json | jq '.functions[0].completed' >>timed.txt
  HANDLER=1 under_microflow $seconds >>stepped.txt
  microflow report --json | jq '.functions[0].completed' >>stepped_timed.txt
done
noise=$(column_median 1 unprobed.txt)
added() { calculate "100 * ($(column_median 1 "$1") - $noise)"; }
show 'stalled with no probe, %' "$(calculate "100 * $noise")"
target 'extra stalls under the default budget, %' "$(added default.txt)" 'x <= 1.5'
target 'calls timed in 5 s under the default budget' "$(median <timed.txt)" 'x >= 1000'
target 'extra stalls with exception-safe exits, %' "$(added stepped.txt)" 'x <= 1.5'
target 'calls timed in 5 s with exception-safe exits' "$(median <stepped_timed.txt)" 'x >= 1000'
under_bpftrace $seconds >bpftrace.txt
show 'extra stalls under bpftrace, %' "$(added bpftrace.txt)"
MICROFLOW_UPROBES=perf seconds=20 under_microflow 20 >perf.txt
target 'extra stalls with perf-event uprobes, over 20 s, %' "$(added perf.txt)" 'x <= 1.5'
show 'calls timed' "$(microflow report --json | jq '.functions[0].completed')"

seconds=0.5
for pair in mov:0.5 push:1.1; do
  function=starts_with_${pair%:*}
  if [[ $function == *push ]]; then export PUSH=1; fi
  rm -f ./*.ns
  for _ in 1 2 3 4 5; do
    base=$(unprobed $seconds | cut -d ' ' -f 2)
    less_base() { awk -v base="$base" '{ print $2 - base }'; }
    under_microflow $seconds --budget off --capture none >run.txt
    less_base <run.txt >>ours.ns
    HANDLER=1 under_microflow $seconds --budget off --capture none >run.txt
    less_base <run.txt >>safe.ns
    under_bpftrace $seconds >run.txt
    less_base <run.txt >>bpftrace.ns
  done
  peer=$(median <bpftrace.ns)
  show "$function: ns added by bpftrace, by us, and with safe exits" \
    "$(printf '%.0f %.0f %.0f' "$peer" "$(median <ours.ns)" "$(median <safe.ns)")"
  target "$function: ours / bpftrace's" "$(calculate "$(median <ours.ns) / $peer")" \
    "x <= ${pair#*:}"
  show "$function: with exception-safe exits / bpftrace's" \
    "$(calculate "$(median <safe.ns) / $peer")"
done
