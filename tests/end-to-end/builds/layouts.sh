# shellcheck shell=bash disable=SC2016 # jq's variables
# replay --binary converts memory for a build with other layouts, or says why it cannot.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

build() {
  compile reshaped.cpp -g "${@:2}"
  mv reshaped "$1"
}
build recorded
build changed -DCHANGED
build wrong -DCHANGED -DWRONG=1

functions=()
for name in reordered shrunk through_array grown in_nodes untouched in_union as_integer \
  behind_void hidden_stride too_narrow frees_grown derived; do
  functions+=(-e "$name")
done
start_target ./recorded
begin_work
record_until '.verified >= 24' -p "$target" "${functions[@]}" --budget off --captures 24 \
  --capture hold --max-pause 1s --widen 1M
begin_work
stop_target

# try STATUS BUILD FUNCTION FILTER OPTIONS...
try() {
  local status=0
  microflow replay --json --binary "$2" -e "$3" --scenario adverse -r 6 \
    --fail-above p50=100000% "${@:5}" >replay.json || status=$?
  ((status == $1)) || fail "exit status $status for $3: $(jq -c . replay.json | cut -c 1-4000)"
  check replay.json ".functions[0] | $4"
}
verifies='.new_verified == 24 and .compared.differences == []'
weight=(--new-member Slot::weight=1.5)

try 0 changed reordered "$verifies"' and .layouts.members_not_compared == ["Account::spare"]'
try 0 changed shrunk "$verifies"' and
  .layouts.converted == [{name: "Level", a_bytes: 64, b_bytes: 8}]'
try 0 changed through_array "$verifies"
try 0 changed grown "$verifies" "${weight[@]}"
try 0 changed in_nodes "$verifies"
try 0 changed untouched "$verifies"

# Bugs are still found, and named in the recorded layout.
wrong_in() { echo ".wrong == 24 and any(.compared.differences[]; .name | test(\"$1\"))"; }
try 1 wrong reordered "$(wrong_in 'account->history')"
try 1 wrong shrunk "$(wrong_in 'levels.*quantity')"
try 1 wrong grown "$(wrong_in return)" "${weight[@]}"
try 1 wrong in_nodes '.wrong == 24'
try 1 changed grown '.wrong > 20' --new-member Slot::weight=2.5

refused() { try 3 changed "$1" ".incompatible | test(\"$2\")" "${@:3}"; }
refused grown 'Slot::weight.*is new; give its value with --new-member'
refused in_union 'Tagged::value.*which member of a union'
refused as_integer '`handle` holds an address in a Level.*not as a pointer'
refused hidden_stride 'different bytes.*`erased`'
refused too_narrow 'Level::quantity.*holds 1099511627776, which does not fit'
refused frees_grown 'frees a Slot' "${weight[@]}"
refused derived 'derived class.*struct Box'
# The builds read the same bytes here, so only their results show that something was not converted.
try 3 changed behind_void '.wrong == 0 and (.compared.differences[0].detail | test("`erased`"))'

microflow replay --binary changed -e shrunk --scenario best -r 2 >changed.txt
has_text changed.txt \
  'was converted.* Level [(]64 to 8 bytes[)].*only one build .* Level::statistics'
expect_error 'no call.s memory can be converted' microflow replay --binary changed -e in_union
expect_error 'baseline must have the recorded layout' \
  microflow replay --binary changed --baseline wrong -e shrunk
expect_error 'not a value that `Slot::weight` can hold' \
  microflow replay --binary changed -e grown --new-member Slot::weight=heavy
expect_error 'not of the form' microflow replay --binary changed --new-member weight=1
