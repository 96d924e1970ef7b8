# shellcheck shell=bash
# `list`, `doctor` and `record --dry-run` describe the target without changing it.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile typed.c -g
microflow list -x ./typed >list.txt
has_text list.txt \
  's +[0-9] [a-z]+ \+ .* serve \(const request\* request, unsigned int turns\) -> long int'
has_text list.txt 'cannot be probed _start it never returns'
microflow list -x ./typed 'se*e' --json >list.json
check list.json '.functions | length == 1 and .[0].cost_ns > 0'
expect_error 'Did you mean: serve' microflow list -x ./typed serev
expect_error 'give -x OBJECT or -p PID' microflow list
expect_error 'is not an ELF file' microflow list -x list.txt
expect_error 'cannot open absent' microflow list -x absent

start_target ./typed
microflow list -p "$target" memcmp --json >list.json
check list.json '.functions | any(.name == "memcmp" and (.object | test("libc")) and .cost_ns > 0)'

microflow record --dry-run -p "$target" -e serve >dry.txt
has_text dry.txt 'serve in .*typed.*start.*A call takes .*, about .*Nothing was probed'
expect_no_match uprobes "/proc/$target/maps"
code_is_intact "$target" typed
microflow record --dry-run -e serve malloc -- ./typed >dry.txt
has_text dry.txt 'serve in .*malloc in .*libc'
# The command would have printed this, if the dry run had run it.
expect_no_match ready dry.txt
[[ ! -e microflow.data ]]

microflow doctor --json >doctor.json
check doctor.json '(["privilege", "bpf", "pmu", "intel_pt", "tsc", "governor", "isolation"]
    - [.checks[].name]) == []
  and (.checks | all((.status == "ok") == (.fix == null)))
  and (.checks[] | select(.name == "bpf") | .status) == "ok"'
