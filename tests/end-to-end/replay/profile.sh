# shellcheck shell=bash
# `record` samples where a function's time falls, callees included, and the fit is judged by that.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

samples() {
  sqlite3 -cmd '.timeout 5000' microflow.data \
    "SELECT coalesce(sum(unprobed + probed), 0) FROM profile_samples WHERE ${1:-1}"
}
has_enough() { (($(samples) >= 300)) && reports '.verified >= 100 and .completed >= 100'; }
# in_function NAME: an SQL condition. This program's code has the same offsets as addresses.
in_function() {
  local start size
  read -r start size _ < <(nm --print-size quick | grep " $1\$")
  echo "path LIKE '%/quick' AND file_offset BETWEEN 0x$start AND 0x$start + 0x$size - 1"
}

# on_tick() spends nearly all its time in compute(), and the program spends more than that outside.
compile quick.c -g
start_target ./quick on_tick 3000 -1
begin_work
start_recorder -p "$target" -e on_tick --budget 20% --max-probed 20% --captures 200
wait_until has_enough
stop_recorder
(($(samples "$(in_function compute)") * 10 >= $(samples) * 8))
(($(samples "$(in_function main)") == 0))
(($(samples 'unprobed > 0') > 0))

echo 'a replay needs no privilege to take its own profile'
chmod a+rx . ..
chmod a+r microflow.data
cp "$BUILD/bin/perf-microflow" .
as_nobody ./perf-microflow replay --json --scenario fitted -r 1 >replay.json
check replay.json '.functions[0].fit | .profile_samples >= 200 and .profile_noise > 0
  and .profile_distance < 0.7 and .profile_unreplayed_share < 0.2'

echo 'no state has a profile in which all the time is at the first instruction'
entry=0x$(nm quick | awk '$3 == "on_tick" { print $1 }')
cp microflow.data true.data
sqlite3 microflow.data "DELETE FROM profile_samples;
  INSERT INTO profile_samples SELECT id, '$PWD/quick', $entry, 500, 0, 0, 0 FROM functions"
check_replay '.fit | (.good | not) and .profile_distance > 0.8' --scenario fitted -r 1
microflow replay --scenario fitted -r 1 >replay.txt
has_text replay.txt "does NOT fall where production's does"

echo 'a merge keeps the profile, and a stripped copy has none'
microflow merge true.data --strip memory -o microflow.data
(($(samples) == 0))
record_until '.completed > 0' -p "$target" -e on_tick --profile off -o microflow.data
(($(samples) == 0))
mv microflow.data none.data
microflow merge none.data true.data -o microflow.data
(($(samples) >= 300))

begin_work
await_work
stop_target
