# shellcheck shell=bash disable=SC2016 # jq's variables
# Of a large data structure, a recording keeps only the lines that calls touched.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"
need_privilege

compile sparse.c -g -DPRYING
mv sparse prying
compile sparse.c -g
start_target ./sparse
begin_work
record_until '.verified >= 1000' -p "$target" -e look_up --budget off --captures 1000 --widen 1
mv microflow.data whole.data
record_until '.verified >= 1000' -p "$target" -e look_up --budget off --captures 1000
begin_work
stop_target

echo 'the secrets, which do not compress, are left out of all but the first pages'
(($(sqlite3 microflow.data 'SELECT sum(length(data)) FROM pages') < 300 * 2048))
(($(sqlite3 microflow.data 'SELECT max(length(data)) FROM call_lines') < 1024))
check_replay '.verified == .captured' -r 1 --scenario best
microflow merge microflow.data -o copy.data >/dev/null
check_replay '.verified == .captured' -r 1 --scenario best -i copy.data

echo 'a build that reads another line is not run on made-up zeroes, and --widen keeps that line'
microflow replay --binary prying -r 1 --scenario best --json >narrow.json
check narrow.json '.functions[0] | .wrong_calls == [] and .new_verified < .verified * 0.6'
microflow replay --binary prying -r 1 --scenario best >narrow.txt
has_text narrow.txt 'record with --widen'
microflow replay -i whole.data --binary prying -r 1 --scenario best --json >wide.json
check wide.json '.functions[0] | .new_verified == .verified'

echo 'damage is found, and a stripped copy has no lines'
for change in 'page_count = page_count + 1' 'size = 1 << 40' "data = X'00'"; do
  edited_copy microflow.data bad.data "UPDATE call_lines SET $change"
  expect_error 'bad.data is damaged: the lines of call' microflow replay -i bad.data
done
microflow merge microflow.data --strip memory -o stripped.data >/dev/null
[[ $(sqlite3 stripped.data 'SELECT count(*) FROM call_lines') == 0 ]]
