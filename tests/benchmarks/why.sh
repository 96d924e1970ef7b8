# shellcheck shell=bash disable=SC2154 # faults.sh sets the variables
# Whether `why`, with only a PID, names each planted fault first.
#   FAULTS  Which of them to try.
#   RUNS    How often. Each takes a minute, so for ten, try one or two faults at a time.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
# shellcheck source=../lib/programs.sh
source "$TESTS/lib/programs.sh"
# shellcheck source=../lib/faults.sh
source "$TESTS/lib/faults.sh"
need_privilege

ask() {
  /usr/bin/time -f '%e %M' -a -o "$fault.time" \
    perf-microflow why -p "$subject" -o "$fault.data" --json >"$fault.$run.json" 2>"$fault.err"
}

# redis_rate COMMAND...: prints Redis's commands a second while that runs.
redis_rate() {
  local began=$EPOCHREALTIME before
  before=$(redis_commands)
  "$@"
  calculate "($(redis_commands) - $before) / ($EPOCHREALTIME - $began)"
}
redis_commands() { redis info stats | grep -oP 'total_commands_processed:\K[0-9]+'; }

runs=${RUNS:-4}
for fault in ${FAULTS:-redis postgres nginx sqlite inlined}; do
  "fault_$fault"
  named=0
  for run in $(seq "$runs"); do
    if [[ $fault == redis ]]; then
      before=$(redis_rate sleep 5)
      calculate "100 - 200 * $(redis_rate ask) / ($before + $(redis_rate sleep 5))" >>losses.txt
    else
      ask
    fi
    jq -r '.function as $handler | .findings[0] // {} | "    \($handler): "
      + "\(.share // 0 | . * 100 | round)% \(.cause) \(.function) \(.system_call // "")"' \
      "$fault.$run.json"
    if poll is_true "$fault.$run.json" ".findings[:1][] | $right"; then named=$((named + 1)); fi
  done
  stop_programs
  if [[ $fault == redis ]]; then
    show 'redis: its losses of throughput, in %' "$(sort -g losses.txt | xargs printf '%.1f ')"
    target 'redis: the median loss, in %' "$(median <losses.txt)" 'x <= 3'
  fi
  target "$fault: of $runs first findings, those that are right" $named "x >= 0.9 * $runs"
  target "$fault: seconds for the longest" \
    "$(cut -d ' ' -f 1 "$fault.time" | sort -g | tail -n 1)" 'x <= 70'
  target "$fault: the most memory, in MB" \
    "$(awk '{ print int($2 / 1024) }' "$fault.time" | sort -g | tail -n 1)" 'x < 300'
done
