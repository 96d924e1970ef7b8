# shellcheck shell=bash
# Without Intel PT, a slow call's path comes from its replay. The call's start time is stored on
# perf's clock, so that it can be matched with perf's samples.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

readonly length=20000
compile paths.c -g
recording=(perf-microflow record -e handle --budget off --tail 4us --pt off -- ./paths "$length" 10)
"${recording[@]}"

line_of() { echo "paths.c:$(grep -n "// $1" "$(fixture paths.c)" | cut -d: -f1)"; }
# path_where CONDITION: leaves in path.txt and path.json the path of a slow call whose arguments
# meet the condition.
path_where() {
  local call
  call=$(microflow report --calls --json |
    jq "first(.calls[] | select(.origin == \"tail\" and (.args | $1))).call_id")
  microflow report --tails --call "$call" >path.txt
  microflow report --tails --call "$call" --json | jq '.tails[0].path' >path.json
  check path.json '.source == "replayed" and .unit == "instructions" and .coverage == 1'
}

path_where ".length == $length"
check path.json "[.frames[] | select(.depth < 2) | .name]
  == [\"handle\", \"descend\", \"checksum\", \"finish_with\"]"
check path.json "[.frames[] | select(.name == \"mix\")] | length == $length + 1"
has_text path.txt "as replayed, in instructions and not time.* mix x20,000 .*loop at checksum.*\
$(line_of "the checksum's loop").*19,999 times, against 11 in a typical call"

path_where '.stale > 0'
has_text path.txt "leaves a typical call's path at handle.*$(line_of 'the fork').*loop at rebuild.*\
$(line_of "the rebuild's loop").*39,999 times, and never in a typical call"

# Only calls with a stale table enter rebuild(), so perf's samples of it must lie inside those
# calls. This may take several tries: perf can miss rebuild() altogether, and a stall while the
# recorder compares the two clocks leaves an offset between them.
sample_with_perf() {
  perf record -q -e cpu-clock:u -c 20000 -o perf.data -- "${recording[@]}"
  perf script -i perf.data --ns -F time,ip,sym |
    sed -n 's/^ *\([0-9]*\)\.\([0-9]*\):.* rebuild$/\1\2/p' >samples.txt
  sqlite3 microflow.data 'CREATE TEMP TABLE samples (time INTEGER)' '.import samples.txt samples' \
    'SELECT count(*) > 0, total(NOT EXISTS (SELECT 1 FROM tails JOIN calls ON id = call WHERE time
     BETWEEN perf_start_ns AND perf_start_ns + raw_latency_ns + 5000)) FROM samples' >inside.txt
}
repeat_until sample_with_perf grep -qxF '1|0.0' inside.txt
