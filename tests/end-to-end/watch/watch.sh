# shellcheck shell=bash disable=SC2016 # jq's variables
# `watch` follows a service through restarts, a new build, bad processes and kills. Its recordings
# keep a spike with its cause, and its counters never go back.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/watch.sh
source "$TESTS/lib/watch.sh"
need_privilege

build_service old
build_service new -DROUNDS=40000
old=$(build_id_of "old/$service_name")
new=$(build_id_of "new/$service_name")
options=(--name "$service_name" -e handle --tail 100ms --rotate 2s --label 'note=a "b"')

echo 'what is wrong from the start is an error'
expect_error 'name the folder' microflow watch "${options[@]}"
expect_error 'needs at least 1M' microflow watch "${options[@]}" --dir folder --keep 10K
expect_error 'is not a size' microflow watch "${options[@]}" --dir folder --keep much
expect_error 'cannot create none/x' microflow watch "${options[@]}" --dir folder --textfile none/x
echo 'mine 1' >other.prom
expect_error 'did not write' microflow watch "${options[@]}" --dir folder --textfile other.prom
[[ $(<other.prom) == 'mine 1' ]]
sleep 600 &
expect_error "'handle'.*process $! cannot be watched" microflow watch -p $! -e handle --dir folder

echo 'it waits for the service, and passes over a program that lacks the function'
mkdir helper
cp /bin/sleep "helper/$service_name"
"helper/$service_name" 600 &
start_watch "${options[@]}"
wait_until metric_is 'x == 1' processes refused
start_service old
await_more_calls "$old"
expect_error 'another `watch` is using folder' microflow watch "${options[@]}" --dir folder

echo 'a second process of the same program joins the recording'
first=$service
start_service old
wait_until metric_is 'x == 2' processes recorded
kill -STOP $first
spike_began=$(date +%s)
# The spike may fall between two files.
plant_spike() {
  kill -USR1 "$service"
  await_more_calls
  await_more_calls
}
repeat_until plant_spike metric_is 'x > 0' stalls_total blocked
kill -KILL $first
stop_service

echo 'it follows a new build, and outlives a recorder that is killed'
cp watch.prom first.prom
start_service new
await_more_calls "$new"
kill_recorder() {
  pkill -KILL --parent "$watch" || true
  await_more_calls "$new"
}
repeat_until kill_recorder metric_is 'x > 0' errors_total crash

echo 'after a kill, the counters go on from where they were'
kill -KILL "$watch"
wait "$watch" || true
cp watch.prom second.prom
start_watch "${options[@]}"
await_more_calls "$new"
stop_watch
wait_until code_is_intact "$service" "new/$service_name"
stop_service
[[ -z $(counters_gone_back first.prom second.prom)$(counters_gone_back second.prom watch.prom) ]]
[[ -n $(counters_gone_back watch.prom first.prom) ]]
promtool check metrics <watch.prom

echo 'the metrics and the recordings agree'
microflow report -i folder --by build --json >report.json
check report.json '.unreadable_files == [] and (.functions[0].groups | map(.value) == [$old, $new]
  and .[0].completed == $count and (.[0].estimated_calls - $estimate | fabs) <= 1)' \
  --arg old "$old" --arg new "$new" \
  --argjson count "$(metric probed_calls_total "$old.*completed")" \
  --argjson estimate "$(metric latency_seconds_count "$old")"
[[ $(sql_value "SELECT DISTINCT capture || (labels ->> 'note') FROM runs") == '"nonea ""b"""' ]]
[[ $(stat -c %a folder) == 700 && ! -e folder/objects ]]

echo 'the spike is found, with its cause'
microflow report -i folder --tails --since "@$spike_began" --json >tails.json
check tails.json 'any(.tails[]; .latency_ns >= 3e8 and .cause == "blocked"
  and .stack == ["reload", "handle"] and (.detail | test("nanosleep")))'
microflow report -i folder --tails --since "@$spike_began" >tails.txt
has_text tails.txt 'blocked \(clock_nanosleep.* in reload \(service.c:[0-9]+\) < handle'

echo 'a command is watched until it ends, and its status is passed on'
status=0
microflow watch -e handle --dir launched -- sh -c 'exit 7' 2>launched.err || status=$?
((status == 7))
has_text launched.err 'nothing has been recorded'
