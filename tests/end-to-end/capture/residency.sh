# shellcheck shell=bash
# Reading the target neither allocates nor pages in any of its memory.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile residency.c
for widening in '' 4,16M; do
  start_target ./residency
  start_recorder -p "$target" --budget off -e reads_message reads_scratch reads_table \
    ${widening:+--widen "$widening" --captures 5}
  work_while_recorder_is_stopped
  has_text target.out 'shared 0 private 0 copied 0'
  # Pages that are shared with a child are read correctly. A call whose pages were freed afterwards
  # must not verify.
  check_calls 'all(.status == "verified")' -e reads_table
  check_calls 'all(.status == "diverged")' -e reads_message
  check_calls 'all(.status == "diverged")' -e reads_scratch
done
