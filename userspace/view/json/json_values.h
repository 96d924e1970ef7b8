// JSON values that appear in the documents of several commands.
#pragma once

#include "model/results/replay_result.h"
#include "model/results/tail_findings.h"
#include "view/json_document.h"

namespace microflow {

Json text_or_null(const std::string& text);
Json nanoseconds(std::optional<double> value);
// Returns an object with the default quantiles, those in `extra`, "min" and "max", in nanoseconds.
Json latency_json(const Distribution& latency, const std::vector<Quantile>& extra);
Json histogram_json(const Distribution& latency);
// `handler` is the recorded function.
Json finding_json(const TailFinding& finding, const std::string& handler);
Json slow_event_json(const SlowEvent& event, const std::string& handler);
Json excluded_json(const StatusTally& tally);
Json top_down_json(const std::optional<TopDown>& shares);

}  // namespace microflow
