# shellcheck shell=bash
# A probe on a tail-called function gives way to one on the return site, if calls also hit it
# midway.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile shared_tail.c
start_target ./shared_tail
begin_work
record_until '.completed >= 4000' -p "$target" -e handle --budget 50% --captures 50
begin_work
stop_target
check_report '.verified > 0 and .verified == .captured and .unpaired < .completed / 100'
nested_cost_of() {
  sqlite3 microflow.data "SELECT sum(nested_cost_ns) FROM histograms
    WHERE interval = (SELECT $1(interval) FROM histograms)"
}
(($(nested_cost_of min) > 0))
(($(nested_cost_of max) == 0))
