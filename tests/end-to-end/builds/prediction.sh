# shellcheck shell=bash disable=SC2016 # jq's variables
# A prediction covers each state that production may be in, and a gate rests on it. The benchmarks
# measure how accurate it is.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile counting.cpp -g -DHASHED
mv counting hashed
compile counting.cpp -g
start_target ./counting
begin_work
record_until '.verified >= 80' -p "$target" -e commonest --capture hold --budget 20% \
  --max-pause 1s --widen 1M --captures 80
begin_work
await_work
stop_target

# try BUILD OPTIONS...: any verdict will do, but not an error.
try() { microflow replay --json --binary "$@" >replay.json || (($? != 2)); }

echo 'a build that needs functions which the process had not bound yet'
try hashed -r 3 --scenario fitted
check replay.json '.functions[0] | .new_verified == .verified and .compared.differences == []'
check replay.json '.functions[0].prediction | .quantiles.p50.ci as [$low, $high]
  | .states | length > 0 and all(.quantiles.p50.ci | .[0] >= $low and .[1] <= $high)'
microflow replay --binary hashed -r 2 --scenario best,fitted >replay.txt
has_text replay.txt 'Prediction for production: .* best: .* fitted: '

echo 'a gate rests on the prediction, unless scenarios are named'
try counting --fail-above p50=100000% -r 4
check replay.json '.gate | .result == "pass" and .checks[0].name == "commonest (prediction)"'
try counting --fail-above p50=100000% --scenario best -r 4
check replay.json '.gate.checks[0].name == "commonest (best)" and .functions[0].prediction == null'

echo 'without a fit, it covers everything from a hot loop to the coldest state'
sqlite3 microflow.data 'DELETE FROM histograms; DELETE FROM split_histograms'
try hashed -r 3
check replay.json '.functions[0].prediction
  | (.is_fitted | not) and (.states | keys) == ["adverse", "best", "recorded-order"]'

echo 'an undecided gate stops when its time is up'
status=0
microflow replay --binary counting --fail-above p50=0% --gate-time 1ms >gate.txt || status=$?
((status == 3))
has_text gate.txt 'its time is up: raise --gate-time'
expect_error 'gate-time is for a gate' microflow replay --binary counting --gate-time 1s
