# shellcheck shell=bash
# record --widen: which pages it adds, its limits, and that a plain replay does not see them.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

record_calls() {
  record_until '.captured >= 20' -p "$target" -e look_up --budget off --captures 20 "$@"
}
query() { sqlite3 microflow.data "$1"; }

# expect_extra AREA SIZE PAGES: every call has just those extra pages of the area, counted from 0.
expect_extra() {
  local start found
  start=$(sed -n "s/^$1 //p" target.out)
  reports '.verified > 0' || fail 'no call is verified'
  found=$(query "SELECT DISTINCT (SELECT group_concat(number, ' ') FROM (
      SELECT (address - $start) / 4096 AS number FROM call_pages JOIN pages ON pages.id = page
      WHERE call = calls.id AND is_extra AND address >= $start AND number < $2
      ORDER BY number)) FROM calls WHERE status = 'verified'")
  [[ $found == "$3" ]] || fail "the extra pages of $1 are '$found' and not '$3'"
}
libc_mappings() { query "SELECT count(*) FROM mappings WHERE path LIKE '%/libc.so%' AND object"; }

compile wide.c -g
start_target ./wide
begin_work

record_calls --widen 2
expect_extra small 16 '0 2 3'
expect_extra large 4096 '98 99 101 102'
expect_extra shared 8 '1 2'
expect_extra untouched 1 ''
[[ $(libc_mappings) == 0 ]] || fail 'code that no call entered was stored'

record_calls --widen 64K
expect_extra small 16 "0 $(seq -s ' ' 2 15)"
expect_extra large 4096 ''
expect_extra shared 8 "$(seq -s ' ' 1 7)"
expect_extra untouched 1 0
(($(libc_mappings) > 0))
expect_no_match -- --widen recorder.err
check_replay '.verified == .captured' -r 1

# A plain replay does not even decompress the extra pages, so damage to them does no harm.
query "UPDATE pages SET data = x'00' WHERE is_extra
  AND id NOT IN (SELECT base FROM pages WHERE base IS NOT NULL)"
check_replay '.verified == .captured' -r 1

record_calls --widen 16M
has_text recorder.err 'cut short at the limit of 4,096 pages'
(($(query 'SELECT max(n) FROM (SELECT count(*) AS n FROM call_pages GROUP BY call)') <= 4096))
expect_extra untouched 1 0
check_replay '.verified == .captured' -r 1

# A page that changes after each call is stored once, as it was when the call began.
record_calls --widen 1 --capture hold --max-pause 1s
expect_extra small 16 '0 2'
changing=$(($(sed -n 's/^small //p' target.out) + 2 * 4096))
(($(query "SELECT count(*) FROM pages WHERE address = $changing") == 1))
check_replay '.verified == .captured' -r 1

# No machine reads 16 MiB in half of this pause.
record_calls --widen 16M --capture hold --max-pause 500us
has_text recorder.err 'left out writable pages'
(($(query "SELECT count(*) FROM pages WHERE address = $changing") <= 1))

for bad in '' 2x K -1 1,2; do
  expect_error 'not a number of pages' microflow record -p "$target" -e look_up "--widen=$bad,1"
done
expect_error 'between 1 and 2047' microflow record -p "$target" -e look_up --widen 0
expect_error 'between 4K and 16M' microflow record -p "$target" -e look_up --widen 17M
expect_error 'needs --capture live or hold' \
  microflow record -p "$target" -e look_up --widen 1 --capture args
begin_work
stop_target
