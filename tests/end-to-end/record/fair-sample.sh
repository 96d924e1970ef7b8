# shellcheck shell=bash
# Captured calls are spread over the whole run, and their weights add up to all calls.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile counted.c
record_work './counted 12000 150' -e scale --captures 250
check_report '.completed == 12000 and .captured == 250 and .verified == 250'
# The argument counts up, so each quarter of its range should have a quarter of the weight.
# A busy recorder samples less, so the weights give the standard error. Each sum gets six of them.
# shellcheck disable=SC2016 # a variable of jq
check_calls '(map(.weight * .weight) | add | sqrt) as $error
  | (map(.weight) | add - 12000 | fabs) < 6 * $error and (group_by(.args.arg0 / 3000 | floor)
    | length == 4 and all(map(.weight) | add - 3000 | fabs < 3 * $error))'

# When a captured call is dropped to make room for another, its pages are deleted too.
unused=$(sqlite3 microflow.data 'SELECT count(*) FROM pages WHERE id NOT IN
  (SELECT page FROM call_pages UNION SELECT base FROM pages WHERE base IS NOT NULL)')
((unused == 0))

record_work './counted 100' -e scale --capture none
check_report '.completed == 100 and .captured == 0'
has_text recorder.err 'no process memory'
expect_error 'recorded with --capture none' microflow replay
