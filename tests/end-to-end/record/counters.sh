# shellcheck shell=bash disable=SC2016 # jq's variables
# Event counts in production and in replay. What cannot be counted is unavailable, never zero.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile delays.c -g
record_work './delays touches 200 7' -e touches --counters page-faults --captures 50
# A call that loses its CPU has no counts, and the kernel may add a fault to any call.
check_calls 'length == 50 and (map(.counters["page-faults"] // empty) | min == 7)'
mean=$(jq '.calls | map(select(.counters != {}))
  | (map(.weight * .counters["page-faults"]) | add) / (map(.weight) | add)' calls.json)
check_report ".counters[\"page-faults\"] - $mean | fabs < 0.001"
check_replay '.scenarios.best.counters["page-faults"] | . > 6.5 and . < 7.5' \
  --scenario best -r 1 --counters page-faults

# More events than any CPU has counters.
record_work './delays computes 200 30000' -e computes --counters page-faults --captures 50
events=page-faults,cycles,instructions,branches,branch-misses,cache-misses,r00c0,r00c2,r00c4,r003c
check_replay '.scenarios.best.counters["page-faults"] < 0.5' --scenario best -r 1 --counters $events
check replay.json '.counters_unavailable as $why | .functions[0].scenarios.best.counters
  | length == 10 and all(to_entries[]; (.value == null) == ($why[.key] | length > 0))
    and (.instructions // 90000) >= 90000'
check_replay '.fit.constrained_by == ["page-faults"]' --scenario fitted -r 1
check replay.json '(.functions[0].scenarios.fitted.top_down == null)
  == (.counters_unavailable["top-down"] | length > 0)'

expect_error "'bicycles'" microflow replay --counters bicycles
expect_error 'at most 4 events' microflow record -e computes --counters $events -- ./delays
