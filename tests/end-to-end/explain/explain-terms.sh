# shellcheck shell=bash disable=SC2016 # jq's variables
# `explain` speaks of the user's own lines and structs, compares two builds, and follows wrong
# paths. Only modelled values are checked.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"
# shellcheck source=../../lib/explain.sh
source "$TESTS/lib/explain.sh"
# shellcheck source=../../lib/browser.sh
source "$TESTS/lib/browser.sh"
need_privilege

number_of() { grep -n -- "// $1\$" "$(fixture accounts.cpp)" | cut -d : -f 1; }

compile accounts.cpp -g -DCHANGED
mv accounts changed
compile accounts.cpp -g
record_work ./accounts -e settle
check_explain '[.causes[], .contradicted[]] | all(.source | test("^accounts.cpp"))
  and any(.kind == "layout" and .struct == "Account")' -r 2 --cache dram --html page.html
check explain.json ".causes | any(.kind == \"cache-miss\" and .library_call == \"bank.rates.find\"
  and .source == \"accounts.cpp:$(number_of 'the lookup')\"
  and (.instruction_source | test(\"^hash\")))"
check explain.json '.structs | any(.name == "Account" and .size == 256 and .touched_size == 8)'
check explain.json "$(contradictions) == []"
inspect page.html
check_page '.text | contains("bank.rates.find") and contains("history")'

check_explain ".change.lines[0] | .code_changed and .cycles.after < .cycles.before
  and .source.before == \"accounts.cpp:$(number_of 'the old step')\"
  and .source.after == \"accounts.cpp:$(($(number_of 'the new step') + 89))\"" \
  -r 2 --scenario best --binary changed

compile wrong_paths.c -g
for function in prefetching polluting; do
  for input in planted twin; do
    record_wrong_path $function $input 200
    explain_wrong_path $function $input -r 2 --wait off -o "$function-$input.data"
  done
  jq -s 'map(.mispredictions.cost.wrong_path) | .[0] - .[1]' planted.json twin.json \
    >"$function.json"
done
check prefetching.json '. < -0.05'
check polluting.json '. > 0.02'

named_query() { microflow query -i prefetching-planted.data --name "$1" --json >query.json; }
for name in branch-roots longest-stall wrong-paths occupancy; do
  named_query $name
  check query.json '.rows | length > 0'
done
named_query resource-holders
check_query "SELECT max(entries) AS most FROM mfir_occupancy WHERE structure = 'wrong_path'" \
  '.[0].most > 10' -i prefetching-planted.data
expect_error 'branch-roots' microflow query -i prefetching-planted.data --name absent
