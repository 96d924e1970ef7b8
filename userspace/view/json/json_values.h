// Values that several commands' documents have.
#pragma once

#include "recording/replay_result.h"
#include "view/json_document.h"

namespace microflow {

Json text_or_null(const std::string& text);
Json nanoseconds(std::optional<double> value);
// What the interface calls LATENCY.
Json latency_json(const Distribution& latency, const std::vector<Quantile>& extra);
Json excluded_json(const StatusTally& tally);
Json top_down_json(const std::optional<TopDown>& shares);

}  // namespace microflow
