# shellcheck shell=bash
# A name finds the code that the user meant, despite inlining, clones, identical code folding,
# symbol versions and IFUNCs. Go programs are refused.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

build() { compile optimised.c "$(fixture optimised_other.c)" "$@"; }
choices() { sed -n "s/^ *-e '\(.*\)'$/\1/p" error.err; }

for COMPILER in gcc clang; do
  for flags in -O2 '-O2 -flto -fuse-ld=lld'; do
    if [[ $COMPILER == gcc ]]; then flags=${flags% -fuse-ld=lld}; fi
    echo "trying $COMPILER $flags"
    read -ra words <<<"$flags"
    build -g "${words[@]}"
    record_work ./optimised -e 'sometime?'
    check_report '.completed == 10 and (.notes[0] | test("inlined at 3 call sites"))'

    record_work ./optimised -e cloned
    if [[ $COMPILER == gcc ]]; then check_report '.name | test("constprop|isra")'; fi
    check_calls 'map(.args.value) == [range(10)] and all(.status == "verified"
      and .args.factor == 9 and .incomplete.ignored.reason == "optimised out")'

    record_work ./optimised -e optimised_other.c:helper
    check_calls 'length == 20 and all(.return == .args.value + 200)'
  done
done

COMPILER=gcc
for flags in -g -g0; do
  build $flags
  expect_error 'names 2 functions' microflow record -e helper -- ./optimised
  [[ $(choices | xargs) == 'optimised.c:helper optimised_other.c:helper' ]]
  record_work ./optimised -e optimised.c:helper
  check_report '.completed == 10'
done

build -g -ffunction-sections -fuse-ld=lld -Wl,--icf=all
record_work ./optimised -e folded_b
check_report '.completed == 20 and (.notes[0] | test("also folded_a"))'

build -g
record_work ./optimised -e 'folded_*' -e 'other_wor?'
microflow report --json >report.json
check report.json '.functions | map(.name) == ["folded_a", "folded_b", "other_work"]
  and all(.completed == 10)'
expect_error 'the limit is 256' microflow record -e '*' -x libc.so.6 -- ./optimised

printf 'V1 { global: price; chosen; local: *; };\nV2 { global: price; } V1;\n' >versions.map
compile versions.c -shared -fPIC -Wl,--version-script=versions.map
mv versions libversions.so
for pair in OLD:1 NEW:2; do
  compile versions_user.c "-D${pair%:*}" -L. -lversions -Wl,-rpath,"$PWD"
  record_work ./versions_user -e price
  check_calls "length == 10 and all(.return == .args.arg0 + ${pair#*:})"
done
record_work ./versions_user -e price@V1
check_report '.completed == 0'
record_work ./versions_user -e chosen
check_calls 'length == 10 and all(.return == .args.arg0 + 20)'
microflow record --budget off -e memcmp -- ./versions_user
check_report '.completed >= 10 and .verified >= 10 and (.notes[0] | test("IFUNC"))'

compile rust_names.c
for name in shop::largest smallest; do
  expect_error 'names 2 functions' microflow record -e $name -- ./rust_names
  for choice in $(choices); do
    record_work ./rust_names -e "$choice"
    check_calls 'length == 1'
    jq '.calls[0].return' calls.json >>results.txt
  done
done
[[ $(sort results.txt | xargs) == '1 2 3 4' ]]
has_text error.err 'shop::smallest::<i32>'

# This section is what marks a program as Go's.
echo go >buildinfo
objcopy --add-section .go.buildinfo=buildinfo optimised go_program
expect_error 'it is in a Go program' microflow record -e other_work -- ./go_program
