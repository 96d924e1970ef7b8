# shellcheck shell=bash
# `diff` of recordings, merged recordings, replays and scenarios.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile regressing.c -g
check_diff() {
  local status=0 expected=0
  # Every gate in this test is undecided.
  if [[ $* == *--fail-above* ]]; then expected=3; fi
  microflow diff --json "${@:2}" >diff.json 2>diff.err || status=$?
  ((status == expected)) || fail "exit status $status and not $expected: $(cat diff.err)"
  check diff.json "$1"
}

record_work './regressing 400 100 0' -e serve --tail 2ms --captures 100 --label build=old
expect_error 'no microflow.data.old to compare' microflow diff
record_work './regressing 400 3000 20000' -e serve --tail 2ms --captures 100
check_diff '.a.name == "microflow.data.old" and .a.kind == "recording" and .a.host != null
  and (.b.build | test("^regressing [0-9a-f]{12}$")) and (.b.date | test("UTC"))
  and (.comparisons[0] | .name == "serve" and .describes == "runs" and .a.count == 400
    and .quantiles["p99.9"].ci == null and (.warnings | any(test("mix has shifted.*size")))
    and (.tail.causes[0] | .cause == "blocked" and .growth_ci_ns[0] > 0))'
microflow report --json >report.json
check diff.json ".comparisons[0].quantiles.p99.b_ns / $(jq .functions[0].latency_ns.p99 report.json)
  | . > 0.995 and . < 1.005"
microflow diff --html diff.html >diff.txt 2>/dev/null
has_text diff.txt 'these two runs, not the builds.*cause that grew most is blocked.*build=old'
has_text diff.html 'cause that grew most is blocked'
microflow report --html report.html >/dev/null
has_text report.html '<h1>serve</h1>'

cp microflow.data other.data
sqlite3 other.data "UPDATE runs SET cpu_signature = 'other', started_unix_ns = 1;
  UPDATE call_counts SET lost = 1, outlasted = 50, unpaired = 50"
check_diff '.comparisons[0].verdict != "slower" and (.warnings | any(test("CPUs differ")))
  and (.comparisons[0].warnings | any(test("lost")) and all(test("mix") | not))
  and .gate.result == "undecided" and (.gate.reason | test("outlasted"))' \
  microflow.data other.data --fail-above 100000%
has_text diff.err 'warning: the CPUs differ'
microflow merge microflow.data other.data -o both.data
check_diff '.comparisons | length == 1 and (.[0] | .describes == "builds" and .a.runs == 2)' \
  both.data both.data

# What `export` writes reads back.
microflow export --format hdr -o export.hlog
microflow export --format csv -o export.csv
check_diff '.comparisons[0] | .name == "serve" and .b.count == 400
  and (.verdict | test("same|inconclusive"))' microflow.data export.hlog
# The CSV has only the captured calls, which may differ from all calls by chance.
check_diff '.comparisons[0] | .name == "serve" and .b.count == 100' microflow.data export.csv

microflow replay -i microflow.data.old --fit-to export.hlog --scenario fitted -r 1 --json >fit.json
check fit.json '.functions[0].fit_to.latency_ns.p99 > 1e7'

# The timings are replaced, so that the verdicts do not depend on this machine.
microflow replay -i microflow.data.old -o a.data --scenario best,adverse >/dev/null
sqlite3 a.data "UPDATE runs SET ns_per_cycle = NULL;
  UPDATE executions SET latency_ns = iif(scenario = 'best', 5000, 5500) + call + repetition
    WHERE latency_ns NOT NULL"
# later_replay FILE FACTOR [NS_PER_CYCLE]
later_replay() {
  cp a.data "$1"
  sqlite3 "$1" "UPDATE executions SET latency_ns = latency_ns * $2;
    UPDATE runs SET started_unix_ns = started_unix_ns + random() % 1000000000 WHERE kind = 'replay';
    UPDATE runs SET ns_per_cycle = ${3:-0.25} WHERE id = (SELECT max(id) FROM runs)"
}
later_replay same.data 1
later_replay slow.data 1.2
later_replay throttled.data 1.2 0.3
check_diff '[.comparisons[] | .name, .verdict, .describes, .b.runs] == ["serve:best", "same",
  "builds", 3, "serve:adverse", "same", "builds", 3] and (.warnings[0] | test("does not say"))' \
  a.data same.data
check_diff '.comparisons
  | length > 0 and all(.verdict == "slower" and (.quantiles.p50.ratio - 1.2 | fabs) < 1e-9)' \
  same.data slow.data
check_diff '(.comparisons
  | length > 0 and all(.verdict == "inconclusive" and (.needed | test("clock"))))
  and (.warnings[0] | test("4.00 GHz for A and 3.33 GHz"))' same.data throttled.data
share_core() { sqlite3 "$1" "UPDATE runs SET shared_core_share = $2 WHERE kind = 'replay'"; }
share_core same.data 0.1
share_core slow.data 0.8
check_diff '.warnings | any(test("other thread .* 10% of A.* 80% of B"))' same.data slow.data
share_core slow.data 0.2
check_diff '.warnings | all(test("other thread") | not)' same.data slow.data
sqlite3 slow.data "UPDATE executions SET latency_ns = latency_ns / 10 WHERE scenario = 'best'"
check_diff '.comparisons[0] | .verdict == "inconclusive" and .drift > 0.2' {same,slow}.data:adverse
check_diff '.comparisons[0].verdict == "slower"' {same,slow}.data:adverse --drift 1%
check_diff '[.comparisons[].verdict] == ["faster"]' a.data:adverse a.data:best
check_diff '[.comparisons[].scenario] == ["best"]' same.data slow.data:best
check_diff '.a.kind == "recording" and .b.kind == "replay"' a.data:production a.data:best
expect_error "no scenario 'worst'; it has adverse, best, production" microflow diff a.data{,:worst}
expect_error 'choose one, as in a.data:adverse' microflow diff microflow.data a.data
expect_error "no function 'absent'" microflow diff a.data same.data -e absent

sqlite3 same.data "UPDATE executions SET latency_ns = NULL WHERE call % 5 = 0"
check_diff '.gate.result == "undecided" and (.gate.reason | test("could not be replayed"))' \
  a.data same.data --fail-above 50%
