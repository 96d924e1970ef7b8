# shellcheck shell=bash disable=SC2016 # jq's variables
# `why` finds a handler from a PID alone, and names each kind of cause.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/browser.sh
source "$TESTS/lib/browser.sh"
need_privilege

compile rare_path.c -g
serve() {
  "$@" &
  server=$!
}
# A busy machine adds causes of its own, so the planted one need not come first.
ask() { microflow why -p "$server" --json "${options[@]}" >why.json 2>why.err; }
# expect_finding FILTER OPTIONS...
expect_finding() {
  options=("${@:2}")
  repeat_until ask is_true why.json "any(.findings[]; $1)"
}

echo 'a short slow path, from the samples in timed calls'
serve ./rare_path inlined
expect_finding '.cause == "on-cpu" and .function == "rebuild_index"
  and (.source | test("^rare_path.c:")) and .callers[:2] == ["store_row", "check_row"]' \
  -d 6s --budget 30% --html why.html
kill "$server"
has_text why.err 'at most 30.0% of a thread.* --capture auto may hold'
check why.json '.function == "handle_request" and .handlers[0].calls_per_second > 0
  and (.findings | map(.share) | . == (sort | reverse) and add <= 1)
  and all(.findings[]; .ci[0] <= .ci[1])'
mapfile -t commands < <(jq -r '.next[]' why.json)
((${#commands[@]} > 0))
for command in "${commands[@]}"; do bash -c "$command" >next.txt </dev/null; done

echo 'the recording gives the same findings, and their stacks'
microflow report --tails --json >tails.json
check tails.json '.findings == $why[0].findings' --slurpfile why why.json
microflow export --format microflow --strip memory,args -o stripped.data
microflow report -i stripped.data --tails --json >tails.json
check tails.json '.findings == $why[0].findings' --slurpfile why why.json
microflow export --format folded >stacks.txt
has_text stacks.txt 'slow calls.;handle_request[^ ]*;check_row;store_row;rebuild_index [0-9]'
microflow export --format pprof -o stacks.pb
grep -q rebuild_index stacks.pb
inspect why.html
check_page '.text | test("^[^\n]*\nhandle_request: its p99")'
check_page '.zoomed_frames | length > 0 and all(. > 0.99)'
sqlite3 microflow.data 'UPDATE stack_frames SET caller = id WHERE id = 1'
expect_error 'damaged.*stack frame 1' microflow report --tails

echo 'a long slow path that the probes hardly ever see, in a stripped program'
strip rare_path -o bare
serve ./bare long
expect_finding '.cause == "on-cpu" and (.function | test("^bare[+]0x")) and .evidence == "stalls"' \
  -d 6s --max-probed 2% --budget 10% --capture none
kill "$server"

echo 'a wait, with its waker, in the child of a wrapper'
serve bash -c './rare_path lock & trap "kill $!" TERM; wait'
expect_finding '.cause == "blocked" and .function == "store_row" and .system_call == "futex"
  and (.detail | test("woken by janitor"))' -d 4s --capture none
kill "$server"

echo 'no function is blamed where none is slow, and Ctrl-C gives the answer so far'
serve ./rare_path even
rm why.err
perf-microflow why -p "$server" -e handle_request -d 10m --json >why.json 2>why.err &
asker=$!
wait_for_text $asker why.err attached
wait_until reports '.completed > 2000'
kill -TERM $asker
wait $asker
kill "$server"
check why.json '.captured == null and .handlers[0].latency_ns.max > 0
  and all(.findings[]; .cause != "blocked" and .function != "rebuild_index")'

echo 'a command is started, and its exit status passed on'
status=0
microflow why -d 3s --capture args --json -- timeout 8 ./rare_path even >why.json || status=$?
((status == 124))
check why.json '.function == "handle_request"'

serve sleep 60
expect_error 'sleep .PID [0-9]+. is idle' microflow why -p "$server" -d 1s
kill "$server"
wait "$server" || true
expect_error "no process $server|$server does not exist" microflow why -p "$server"
expect_error 'give one of -p PID' microflow why
expect_error 'not a quantile' microflow why -p 1 --quantile 5ms
