# shellcheck shell=bash
# A file from the release that wrote format version 1 opens whole in every command, unchanged.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"

version_1 microflow.data
[[ $(sqlite3 microflow.data 'PRAGMA user_version') == 1 ]]
cp microflow.data original.data

# Every value that the old release reported for this file is still reported.
reports_as_before() {
  microflow report -i "$1" --json >report.json
  microflow report -i "$1" --calls --json >calls.json
  jq -s add report.json calls.json >now.json
  jq --slurpfile before "$TESTS/fixtures/recordings/version-1.json" '. as $now | $before[0]
    | [paths(type != "object" and type != "array") as $path
       | select(getpath($path) != ($now | getpath($path))) | $path]' now.json >changed.json
  check changed.json '. == []'
  check now.json '.calls | length == 300'
}
reports_as_before microflow.data

check_replay '.verified == 300' --scenario best -r 1 -o replayed.data
microflow export --format microflow -o copy.data
microflow merge microflow.data -o merged.data
for copy in replayed.data copy.data merged.data; do
  [[ $(sqlite3 $copy 'PRAGMA user_version') == 3 ]]
  reports_as_before $copy
done
# Each value of each table is still there, but for those that now have columns of their own.
for table in $(sqlite3 microflow.data .tables); do
  columns=$(sqlite3 microflow.data \
    "SELECT group_concat('\"' || name || '\"') FROM pragma_table_info('$table')")
  select="SELECT $columns FROM $table"
  if [[ $table == labels ]]; then select+=" WHERE run IN (SELECT run FROM functions)"; fi
  if [[ $table == executions ]]; then
    select=${select/'"detail"'/"replace(detail, 'disturbed', '')"}
  fi
  cmp <(sqlite3 -quote microflow.data "$select") <(sqlite3 -quote copy.data "$select")
done

for format in csv hdr trace folded prometheus; do
  microflow export --format $format >from-1.txt
  microflow export --format $format -i copy.data | cmp - from-1.txt
  has_text from-1.txt 'serve|HISTF'
done
check_query 'SELECT count(*) AS n FROM calls LEFT JOIN tails USING (call_id)' '. == [{n: 300}]'
check_query 'SELECT DISTINCT scenario, repetition FROM replays' 'length == 2'
microflow report --tails --json >tails.json
check tails.json '.tails == []'
for side in production best; do
  microflow diff microflow.data:$side copy.data:$side --json >diff.json
  check diff.json '.comparisons[0].quantiles.p90.ratio == 1'
done
cmp microflow.data original.data

# It need not be writable.
chmod a+rx .
chmod 444 microflow.data
if ((EUID == 0)); then
  cp "$BUILD/bin/perf-microflow" program
  as_nobody ./program query 'SELECT * FROM tails' >/dev/null
  mkdir -m 777 theirs
  as_nobody ./program merge microflow.data -o theirs/merged.data
fi
