# shellcheck shell=bash disable=SC2016
# The page of a report has the report's numbers, and text that comes from the target stays text.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/browser.sh
source "$TESTS/lib/browser.sh"
need_privilege

compile typed.c -g
record_work './typed 1000 100000' -e serve --captures 500

# Replace the timings with three intervals: 500 calls of 4 µs, one without probes, and 500 calls of
# 9 µs. The probe floor is 1,000 ns, give or take 100.
sqlite3 microflow.data "
  DELETE FROM histograms; DELETE FROM call_counts; DELETE FROM intervals;
  INSERT INTO intervals VALUES (1, 1, 0, 1e9, 1e9, 1e9, 0), (2, 1, 1e9, 1e9, 0, 0, 0),
    (3, 1, 2e9, 1e9, 1e9, 1e9, 0);
  INSERT INTO histograms VALUES (1, 1, 0, 5000, 5000, X'9c06f403', 0, 1000, 100, 1),
    (3, 1, 0, 10000, 10000, X'9c07f403', 0, 1000, 100, 1);"
microflow report --html page.html --json >report.json
check report.json '.functions[0].latency_ns | .p50 == 4000 and .p99 == 9000'
inspect page.html
check_page '[.charts[].kind] == ["ecdf", "percentiles", "heat", "argument"]'
check_page '.tiles | map_values(.[0]) == {p50: "4.00 µs", p90: "9.00 µs", p99: "9.00 µs",
  "p99.9": "–", max: "9.00 µs"}'
check_page '.charts[1].data.series[0].points | last.fraction | . >= 0.99 and . < 0.999'
# Two stretches of time that disagree so much put no upper bound on the median.
check_page '(.tiles.p50[1] | test("^3[.].. µs or more"))
  and .charts[1].data.series[0].points[0].high == null'
check_page '.charts[2] | (.data.columns | map([.from, .probed, .p50, [.cells[].share]]))
  == [[0, true, 4000, [1]], [1, false, null, []], [2, true, 9000, [1]]]
  and (.tips[4] | test("not probed")) and (.tips[0] | test("p50: 4.00 µs"))'
check_page '.charts[3] | .dots == $json.functions[0].captured
  and (.data.arguments[0] | .name == "turns" and (.groups | map(.at)) == [0, 100000])' report.json
check_page '.backgrounds[0] > 200 and .backgrounds[1] < 50'

# Put hostile text in each place where a recording holds text, and add a slow call with every kind
# of detail.
hostile="</script></title></pre><script>console.log(1)</script><img src=x onerror='f()'>\"&lt;<!--"
quoted="'${hostile//\'/\'\'}' || char(27) || CAST(X'ff' AS TEXT)"
sqlite3 microflow.data "
  CREATE TEMP VIEW bad AS SELECT $quoted AS text, (SELECT min(id) FROM calls) AS call;
  UPDATE functions SET name = text, notes = text,
    signature = replace(signature, '\"turns\"', json_quote('${hostile//\'/\'\'}')) FROM bad;
  UPDATE runs SET host = text, command = text, cpu_model = text FROM bad;
  UPDATE objects SET path = text FROM bad;
  UPDATE threads SET name = text FROM bad;
  UPDATE calls SET origin = 'tail' FROM bad WHERE id = call;
  INSERT INTO labels SELECT 1, text, text FROM bad;
  INSERT INTO tail_watches VALUES (1, '1ms', 1e6, 3, 0);
  INSERT INTO tails SELECT call, 1e6, NULL, 0, 0 FROM bad;
  INSERT INTO tail_causes SELECT call, 'blocked', text, 3e6, 1 FROM bad;
  INSERT INTO tail_causes SELECT call, 'on-cpu', '', 1e6, 2 FROM bad;
  INSERT INTO tail_spans SELECT call, 0, 5e5, 3e6, 'blocked', text, 0 FROM bad;
  INSERT INTO tail_callers SELECT call, 0, 4096, text FROM bad;
  INSERT INTO paths SELECT call, 'pt', 1, text FROM bad;
  INSERT INTO path_frames SELECT call, 0, 0, text, 0, 4e6, 0 FROM bad;"
microflow report --html page.html >/dev/null
inspect page.html --force-dark-mode --window-size=500,900
jq -n --arg text "$hostile" '$text' >hostile.json
check_page '.titles == [$json + "\\x1b\\xff"] and (.text | indices($json) | length) >= 12
  and (.charts[3].tips[0] | contains($json))' hostile.json
check_page '.bars | map(select(.tip | startswith("blocked"))) | length == 3
  and all(.width == "75%") and (last.tip | contains($json))' hostile.json
check_page '.backgrounds[0] < 50 and .backgrounds[1] > 200'

# Pages for one call, and for none.
record_work './typed 1 100000' -e serve
microflow report --html page.html >/dev/null
inspect page.html
check_page '(.charts | map(select(.kind != "heat"))) == [] and .tiles.p50 == ["–", "takes 5 calls"]'
record_work './typed 0' -e serve
microflow report --html page.html >/dev/null
inspect page.html
check_page '.charts == [] and .tiles == {} and (.warnings[0] | test("never called"))'

# The browser does report a page's errors.
echo '<script>missing()</script>' >broken.html
browse broken.html
has_text console.txt 'missing is not defined'
