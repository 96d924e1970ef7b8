# shellcheck shell=bash
# --name records every process that matches, and each selector says when none does.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

# The name is this test's own, so that no other process has it.
name=mf$$x$RANDOM
compile rare_path.c
mv rare_path "$name"
"./$name" &
first=$!
"./$name" &
second=$!
has_both() { [[ $(pgrep -cx "$name") == 2 ]]; }
wait_until has_both

start_recorder --name "${name%?}?" -e handle_request --capture args --budget 10%
has_calls_of_both() {
  microflow query --json 'SELECT DISTINCT pid FROM calls' >pids.json
  grep -qw $first pids.json && grep -qw $second pids.json
}
wait_until has_calls_of_both
stop_recorder
kill $first $second

for option in name cgroup unit container; do
  expect_error "[-]-$option '$name-none' matches no running process" \
    microflow record "--$option" "$name-none" -e main
done
expect_error 'give one of' microflow record --name "$name" -p $$ -e main
