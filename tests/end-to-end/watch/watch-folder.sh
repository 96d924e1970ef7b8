# shellcheck shell=bash disable=SC2119 # optional arguments
# The folder of `watch`: its limit, what is dropped last, a full disk, and shared ELF files.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/watch.sh
source "$TESTS/lib/watch.sh"
need_privilege
if [[ -z ${IN_NAMESPACE:-} ]]; then
  unshare --mount true || skip 'mounting a small file system takes CAP_SYS_ADMIN'
  IN_NAMESPACE=1 exec unshare --mount bash "$0"
fi

build_service old
start_service old
mkdir small
mount -t tmpfs -o size=24m none small
folder=small/folder

echo 'recordings share their ELF files, and export makes one whole'
start_watch -p "$service" -e handle --tail 100ms --capture live --budget 10% --rotate 2s --keep 16M
has_spike() { [[ $(sql_value 'SELECT count(*) > 0 FROM tails WHERE latency_ns >= 3e8') == 1 ]]; }
plant_spike() {
  await_more_calls
  kill -USR1 "$service"
  await_more_calls
}
repeat_until plant_spike has_spike
has_two_files() {
  (($(sql_value 'SELECT count(*) FROM runs JOIN functions USING (run_id) WHERE verified') >= 2))
}
wait_until has_two_files
stop_watch
file=$(sql_value 'SELECT file FROM runs JOIN functions USING (run_id) ORDER BY -verified LIMIT 1')
[[ $(sqlite3 "$file" 'SELECT count(*) FROM object_chunks') == 0 ]]
check_replay '.verified > 0' -i "$file" --scenario best -r 1 -o replayed.data
microflow export -i "$file" --format microflow -o whole.data
microflow merge $folder -o merged.data
cp "$file" alone.data
check_report '.verified > 0' -i alone.data
expect_error 'missing.*export --format microflow' microflow replay -i alone.data --scenario best
for copy in whole replayed; do check_replay '.verified > 0' -i $copy.data --scenario best -r 1; done
[[ $(sqlite3 merged.data 'SELECT count(*) FROM objects WHERE is_shared') == 0 ]]
[[ $(sqlite3 merged.data 'SELECT count(DISTINCT hash) = count(hash) FROM objects') == 1 ]]

echo "a folder's gates give one verdict"
gate() { "$TESTS/../deploy/gate" "$1" 2 $folder "$2" --scenario best -r 1 --binary "${@:3}"; }
build_service wrong -DROUNDS=100
for part in 0 1; do gate $part results "wrong/$service_name" --fail-above 5%; done
status=0
gate 2 results unused >verdict.txt || status=$?
((status == 1))
has_text verdict.txt 'Gate: fail\. 0 passed, [2-9] failed'
status=0
GATE_WAIT=0 gate 2 no-results unused >verdict.txt || status=$?
((status == 3))

echo 'under a lower limit the spike is kept, and files that are not ours are left alone'
echo mine >$folder/notes.data
# These stand for hours of recordings without a slow call.
cp "$file" ordinary.data
sqlite3 ordinary.data "DELETE FROM stalls; UPDATE tails SET is_recorders_fault = 1"
for second in {10..19}; do cp ordinary.data "$folder/20000101T0000$second.000Z-host-1.data"; done
start_watch -p "$service" -e handle --rotate 1s --keep 1M
is_under_limit() { (($(find $folder -type f -printf '%s+')0 <= 1 << 20)); }
wait_until is_under_limit
wait_until metric_is 'x > 0' pruned_files_total thinned
[[ $(<$folder/notes.data) == mine ]]
rm $folder/notes.data
has_spike
microflow report -i $folder --tails --json >tails.json
check tails.json '.watches[0].thinned_runs > 0 and any(.tails[]; .stack[0] == "reload")'
stop_watch

echo 'a full disk does not end it, and costs no evidence'
start_watch -p "$service" -e handle --rotate 1s
await_more_calls
fill_disk() {
  cat /dev/zero >>small/ballast 2>/dev/null || true
  metric_is 'x > 0' errors_total 'disk|recording'
}
wait_until fill_disk
rm small/ballast
wait_until metric_is 'x == 1' processes recorded
await_more_calls
stop_watch
has_text watch.err 'is full'
has_spike
microflow report -i $folder --json >report.json
check report.json '.unreadable_files == []'

echo 'a patched process gets its stubs once, however many files there are'
folder=patched
start_watch -p "$service" -e handle --probes patch --rotate 1s
has_files() {
  (($(sql_value 'SELECT count(*) FROM functions WHERE completed > 0' 2>/dev/null || echo 0) >= $1))
}
wait_until has_files 1
mappings=$(wc -l <"/proc/$service/maps")
wait_until has_files 3
stop_watch
(($(wc -l <"/proc/$service/maps") == mappings))
[[ $(sqlite3 "$(sql_value 'SELECT max(file) FROM runs')" 'SELECT probes FROM functions') == patch ]]
