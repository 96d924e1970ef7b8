# shellcheck shell=bash
# A recording that cannot start says why, and leaves an earlier one as it was.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile counted.c
record_work './counted 10' -e scale
cp microflow.data before.data
true &
dead=$!
wait $dead
start_target ./counted

refused() { expect_error "$1" microflow record "${@:2}"; }
refused "no function 'scael'.*Did you mean: scale" -p "$target" -e scael
refused "no function 'zzzzzzzz'.*inlined" -e zzzzzzzz -- ./counted
refused "there is no process $dead" -p $dead -e scale
refused 'cannot run ./absent: No such file' -e scale -- ./absent
refused 'is not an ELF file' -p "$target" -e scale -x before.data
refused 'name a function' -p "$target"
refused 'one of -p PID, -a and -- COMMAND' -e scale
refused 'one of -p PID, -a and -- COMMAND' -e scale -p "$target" -- ./counted
refused "--duration: '5 parsecs' is not a duration" -p "$target" -e scale -d '5 parsecs'
refused '--captures: .* from 0 to 100000' -p "$target" -e scale --captures 100001
refused '--cpus: .* not a list of CPUs' -p "$target" -e scale -C 1-
refused 'none of the CPUs' -p "$target" -e scale -C 8000
refused 'not KEY=VALUE' -p "$target" -e scale --label oops
refused 'not a regular file' -p "$target" -e scale -o .
refused 'cannot create absent/x: No such file' -p "$target" -e scale -o absent/x
refused 'not expected: --frobnicate' -p "$target" -e scale --frobnicate
expect_error "'recrod' is not a command" microflow recrod
expect_error "--quantile: 'p100' is not a quantile" microflow report --quantile p100
expect_error "no function 'other'; it has scale" microflow report -e other

cmp microflow.data before.data
[[ $(echo microflow.data*) == microflow.data ]]

microflow record -p "$target" -e scale -d 10ms --label $'note=\e[31m<b>'
cmp microflow.data.old before.data
microflow report >report.txt
has_text report.txt 'note=\\x1b\[31m<b>'
check_report '.labels.note == "\u001b[31m<b>"'
