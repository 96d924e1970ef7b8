# shellcheck shell=bash
# Ten minutes on 64 threads: the recorder's memory, and its counts.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
need_privilege

seconds=${SOAK_SECONDS:-600}
compile hot.c
start_target ./hot $((seconds + 5)) 64
start_recorder -p "$target" -e starts_with_mov
begin_work
for _ in $(seq 10); do
  sleep $((seconds / 10))
  awk '$1 == "VmRSS:" { print $2 * 1024 / 1e6 }' "/proc/$recorder/status" >>memory.txt
done
stop_recorder
microflow report --json >report.json

show "the recorder's memory after each tenth, MB" "$(xargs printf '%.0f ' <memory.txt)"
target 'growth of its memory from the second tenth on, MB' \
  "$(calculate "$(tail -n 1 memory.txt) - $(sed -n 2p memory.txt)")" 'x < 2'
show 'entries, completed, abandoned, unpaired, in flight' \
  "$(jq -r '.functions[0] | [.entries, .completed, .abandoned, .unpaired, .in_flight]
    | join(" ")' report.json)"
target 'entries that are not accounted for' \
  "$(jq '.functions[0] | .entries - .completed - .abandoned - .unpaired' report.json)" \
  'x >= 0 && x <= 64'
show 'the recording, MB' "$(calculate "$(stat -c %s microflow.data) / 1e6")"
