# shellcheck shell=bash
# `explore` starts from recorded calls and finds the paths that production did not take. Its output
# can be replayed, explained and compared.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile solvable.c -g -O0 -Wl,-z,now
record_work ./solvable -e fizz_buzz command
cp microflow.data original.data
rm solvable

check_calls 'length == 30 and all(.status == "verified")' -e fizz_buzz
microflow explore -e fizz_buzz --global fizz --time 10m --json -o paths.data >paths.json
check paths.json '.complete and .recorded_calls == 30 and
  ([.paths[] | [.return, .production_calls]] | sort)
    == [[0, 0], [1, 0], [2, 10], [3, 0], [4, 0], [4, 20]]'
microflow explore -e command --time 10m >paths.txt
has_text paths.txt "Production's 30 captured calls took 1 of them"
has_text paths.txt '\(text="subscribe"\) = 1 [^(]* not seen in production'
cmp microflow.data original.data

check_calls "map([.call_id, .origin, .args, .return])
  == $(jq -c '.paths | map([.call_id, "solved", .args, .return])' paths.json)" -i paths.data
check_replay '.verified == 6' -i paths.data
microflow report -i paths.data >report.txt
has_text report.txt '6 solved calls'
microflow explain -i paths.data --call 3 --wait off --json >explained.json
check explained.json '.cycles.model > 0 and (.instructions | length > 0)'

# mix FILE ORDER: writes 400 calls that take two paths, and lists them in calls.json.
mix() {
  microflow explore -e fizz_buzz --global fizz --time 10m --mix 1=75%,2=25% --order "$2" \
    --calls 400 -o "$1" >/dev/null
  check_calls 'map(.return) | group_by(.) | map(length) == [300, 100]' -i "$1"
  check_replay '.verified == 400' -i "$1" --scenario recorded-order -r 1
}
# shellcheck disable=SC2016  # jq's variable
repeats='.calls | [range(396) as $at | .[$at].return == .[$at + 4].return] | all'
mix steady.data predictable
check calls.json "$repeats"
mix random.data random
check calls.json "$repeats | not"
microflow diff steady.data random.data --json >diff.json
check diff.json '.comparisons | length == 2 and all(.name | test("fizz_buzz"))'

# Calls that `explore` made up are not counted as production's.
microflow explore -i paths.data --json >paths.json
check paths.json '.recorded_calls == null and all(.paths[]; .production_calls == null)'

expect_error 'choose one with -e' microflow explore
expect_error 'is for -x' microflow explore -e command --seed text=a
expect_error 'no call 9999' microflow explore --call 9999
expect_error 'add up to 80%' microflow explore -e command -o mix.data --mix 1=80%
expect_error 'names path 99' microflow explore -e command -o mix.data --mix 1,99
expect_error 'that -o writes' microflow explore -e command --order random
expect_error 'would replace the input' microflow explore -e command -o microflow.data
[[ ! -e mix.data ]]
