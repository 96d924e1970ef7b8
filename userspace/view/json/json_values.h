// JSON values that appear in the documents of several commands.
#pragma once

#include "model/results/replay_result.h"
#include "view/json_document.h"

namespace microflow {

Json text_or_null(const std::string& text);
Json nanoseconds(std::optional<double> value);
// Returns an object with the default quantiles, those in `extra`, "min" and "max", in nanoseconds.
Json latency_json(const Distribution& latency, const std::vector<Quantile>& extra);
Json excluded_json(const StatusTally& tally);
Json top_down_json(const std::optional<TopDown>& shares);

}  // namespace microflow
