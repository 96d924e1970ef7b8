# shellcheck shell=bash disable=SC2016 # an inner shell's expressions
# The helpers in tests/lib fail when they should. Otherwise other tests could pass by accident.
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"

# exits_with STATUS SCRIPT: runs the script as a test, with a `microflow` that prints nothing.
exits_with() {
  local status=0
  printf '%s\n' 'for name in common recordings browser; do source "$TESTS/lib/$name.sh"; done' \
    'microflow() { :; }' "$2" true >inner.sh
  bash inner.sh >inner.out 2>&1 || status=$?
  ((status == $1)) || fail "exit status $status and not $1 from: $2"$'\n'"$(cat inner.out)"
}

: >empty.json
: >page.json
echo '[1, 2]' >one.json
echo '1 2' >two.json

exits_with 0 "check one.json '.[] > 0'"
exits_with 1 "check one.json '.[] == 2'"
exits_with 1 'check one.json empty'
exits_with 1 'check empty.json true'
exits_with 1 'check absent.json true'
exits_with 1 'check two.json true'
exits_with 1 'check_page true'
for helper in reports check_report check_replay check_calls; do exits_with 1 "$helper true"; done

exits_with 0 'same_json one.json one.json'
exits_with 1 'same_json empty.json empty.json'

exits_with 0 'expect_no_match 3 one.json'
exits_with 1 'expect_no_match 2 one.json'
exits_with 1 'expect_no_match 3 absent.json'

exits_with 0 'has_breakpoints 0 absent || code_is_intact 0 absent || exit 0; exit 1'

echo 'a failure in a substitution fails the test, unless the test is waiting for a condition'
exits_with 1 '[[ -z $(cat absent) ]]'
exits_with 1 'for word in $(cat absent); do :; done'
exits_with 1 'cmp <(cat absent) empty.json'
exits_with 0 'has_none() { (($(grep -c 3 one.json) == 0)); }; wait_until has_none'
