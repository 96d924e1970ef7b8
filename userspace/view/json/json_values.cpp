#include "view/json/json_values.h"

#include <cmath>

namespace microflow {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json nanoseconds(std::optional<double> value) {
  return value ? Json(std::round(*value * 10) / 10) : Json();
}

Json latency_json(const Distribution& latency, const std::vector<Quantile>& extra) {
  Json json;
  for (const auto& quantiles : {default_quantiles(), extra}) {
    for (const auto& [name, fraction] : quantiles)
      json[name] = nanoseconds(latency.quantile(fraction));
  }
  json["min"] = nanoseconds(latency.min());
  json["max"] = nanoseconds(latency.max());
  return json;
}

Json excluded_json(const StatusTally& tally) {
  Json json = Json::object();
  for (const auto& [status, count] : tally.counts()) {
    if (!can_be_timed(status)) json[name_of(status)] = count;
  }
  return json;
}

Json top_down_json(const std::optional<TopDown>& shares) {
  if (!shares) return nullptr;
  return {{"retiring", shares->retiring},
          {"bad_speculation", shares->bad_speculation},
          {"front_end", shares->front_end},
          {"back_end", shares->back_end}};
}

}  // namespace microflow
