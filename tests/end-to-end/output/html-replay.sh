# shellcheck shell=bash disable=SC2016
# The page of a replay, and the files that a page may not replace.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/browser.sh
source "$TESTS/lib/browser.sh"
need_privilege

compile typed.c -g
record_work './typed 100 100000' -e serve

microflow replay --scenario best,adverse --html page.html --json >replay.json
inspect page.html
check_page '[.charts[].kind] == ["ecdf", "percentiles", "argument"]'
check_page '.charts[1].data.series | map(select(.name != "production")) | length == 2 and all(
  $json.functions[0].scenarios[.name].latency_ns.p90 as $p90
  | .points | (map(select(.fraction == 0.9))[0] | (.ns - $p90 | fabs) < 1 and .low != null
      and .low <= .ns and .ns <= (.high // infinite))
    and last.fraction < 0.99)' replay.json
# A click on a name hides its line, but the last one stays.
check_page '.charts[1].lines == [3, 2, 1, 1]'
check_page '.rows[2] | (.[0] | startswith("best")) and (.[4] | test("too few calls"))'
check_page '.charts[2].data.series | map(.name) == ["production", "best", "adverse"]'

# One run gives no confidence interval, and calls with edited arguments are not drawn against the
# recorded arguments.
microflow replay -r 1 --set turns=10,1000 --html page.html >/dev/null
inspect page.html
check_page '[.charts[].data.series[] | select(.name | startswith("custom")) | .points[]
  | .low, .high] | length > 0 and all(. == null)'
check_page '.warnings | any(test("other arguments than production: turns=10,1000"))'
check_page '.charts[] | select(.kind == "argument") | .data.series | length == 1'

cp microflow.data original.data
ln -s microflow.data symbolic.html
ln microflow.data hard.html
seq 1000 1999 >own.txt
for name in microflow.data symbolic.html hard.html own.txt; do
  expect_error "would replace $name" microflow replay --fit-to own.txt --html "$name"
done
expect_error 'both name ./both' microflow replay -o both --html ./both
expect_error 'cannot create missing/page.html: No such' microflow replay --html missing/page.html
expect_error 'not a regular file' microflow replay --html .
expect_error "a file's name, not '-'" microflow replay --html -
cp microflow.data page.html.old
microflow replay -i page.html.old -r 1 --scenario best --html page.html >/dev/null
cmp page.html.old original.data
cmp microflow.data original.data
[[ $(stat -c %a page.html) == 600 && $(echo page.html*) == 'page.html page.html.old' ]]
