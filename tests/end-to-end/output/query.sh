# shellcheck shell=bash
# The views agree with `report` and are all documented, and a query can only read.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"

with_tails microflow.data
cp microflow.data original.data

microflow report --json | jq '.functions | map({name, completed, verified, probe_floor_ns}
  + (.latency_ns | {p50, p99, p999: ."p99.9", min, max}))' >wanted.json
for view in 'functions' 'functions AS f JOIN intervals AS i USING (function_id, completed, p50_ns,
  p99_ns) WHERE i.max_ns = f.max_ns'; do
  microflow query --json "SELECT name, completed, verified, probe_floor_ns, p50_ns AS p50,
    p99_ns AS p99, f.p999_ns AS p999, f.min_ns AS min, f.max_ns AS max
    FROM ${view/%functions/functions AS f}" | jq .rows >got.json
  same_json got.json wanted.json
done
microflow report --calls --json | jq '.calls | sort_by(.call_id)
  | map({call_id, latency_ns, status, return, turns: .args.turns, path: .args.request.path})' \
  >wanted.json
microflow query --json "SELECT call_id, latency_ns, status, return, args->>'turns' AS turns,
  args->>'$.request.path' AS path FROM calls ORDER BY call_id" | jq .rows >got.json
same_json got.json wanted.json

check_query 'SELECT sum(estimated_calls) AS n FROM HISTOGRAM' '. == [{n: 400}]'
check_query 'SELECT call_id, cause, latency_ns, sum(duration_ns) AS parts FROM tails
  JOIN tail_causes USING (call_id, cause) GROUP BY 1' 'map([.[]])
  == [[1, "blocked", 800000, 700000], [2, "on-cpu", 900000, 850000]]'
check_query 'SELECT 1 FROM calls JOIN counters USING (call_id)' 'length == 1'
check_query 'SELECT DISTINCT key FROM calls, json_each(args); -- the names' 'length == 2'
check_query "SELECT 9007199254740993 AS a, -1.5 AS a, x'00ff' AS b, NULL AS c" \
  '. == [{a: "9007199254740993", "a:1": -1.5, b: "x\u002700ff\u0027", c: null}]'

microflow query -h | sed -n '/^Views:/,$p' | tail -n +2 >views.txt
mapfile -t views < <(grep -oP '\w+(?=:)' views.txt)
((${#views[@]} >= 12))
microflow explain --call 1 --scenario adverse -r 1 --wait off --steps 100 -o explained.data \
  >/dev/null
sqlite3 -bail explained.data "INSERT INTO stack_frames VALUES (1, 1, NULL, 'wait', '', 'named', '');
  INSERT INTO stalls VALUES (1, 1, 100000000, 50000000, 7, 'blocked', 'futex', '', 1)"
manual=$TESTS/../Documentation/man/perf-microflow-query.adoc
for view in "${views[@]}"; do
  microflow query -i explained.data --json "SELECT * FROM $view" >view.json
  check view.json '.rows | length > 0'
  sed -n "/^\`$view\`::/,/^\$/p" "$manual" >section.txt
  for column in $(jq -r '.columns[]' view.json); do has_text section.txt "\`$column\`"; done
done

# Formulas and escape codes in a result stay text, in CSV and in the terminal.
odd="SELECT '=1+1' AS \"@a\", -2 AS b, ' -2+3' AS c, 'x' || char(27, 10) || ';\"' AS d,
  '' AS e, NULL"
microflow query --csv "$odd" | diff - <(printf '%s\n' "'@a,b,c,d,e,NULL" \
  "'=1+1,-2,' -2+3,\"x\\x1b\\x0a;\"\"\",\"\",")
microflow query "$odd" | grep -qF 'x\x1b\x0a;"'

for sql in 'DELETE FROM calls' 'DROP TABLE calls' 'CREATE TEMP TABLE t (x)' 'BEGIN' 'VACUUM' \
  "ATTACH 'new.data' AS new" "VACUUM INTO 'new.data'" 'PRAGMA query_only = 0' \
  'SELECT 1; DELETE FROM calls' 'WITH t AS (SELECT 1) DELETE FROM calls RETURNING *'; do
  expect_error 'can only read' microflow query "$sql"
done
expect_error 'one statement at a time' microflow query 'SELECT 1; SELECT 2'
expect_error 'not authorized' microflow query "SELECT load_extension('absent')"
expect_error 'no such table: pages The views are runs, ' microflow query 'SELECT * FROM pages'
expect_error "no such column: latency.*'single quotes'.*calls: call_id, " \
  microflow query 'SELECT "latency" FROM calls'
expect_error 'syntax error' microflow query 'SELEKT 1'
expect_error 'query is empty' microflow query ' ; '
expect_error 'give a query' microflow query
expect_error 'past the limit.*add a LIMIT' microflow query \
  'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT zeroblob(1000000) FROM n'
cmp microflow.data original.data
[[ ! -e new.data ]]
