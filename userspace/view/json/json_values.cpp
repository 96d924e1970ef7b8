#include "view/json/json_values.h"

#include <cmath>

#include "view/findings_answer.h"
#include "view/text/latency_text.h"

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

Json histogram_json(const Distribution& latency) {
  Json bins = Json::array();
  for (const HistogramBin& bin : histogram_bins(latency)) {
    bins.push_back(
        {{"from_ns", or_null(bin.from_ns)}, {"to_ns", or_null(bin.to_ns)}, {"share", bin.share}});
  }
  return bins;
}

Json finding_json(const TailFinding& finding, const std::string& handler) {
  return {{"cause", name_of(finding.cause)},
          {"function", finding.function},
          {"source", text_or_null(finding.source)},
          {"share", finding.share},
          {"ci", {finding.least_share, finding.most_share}},
          {"detail", finding_detail(finding)},
          {"system_call", text_or_null(finding.system_call)},
          {"callers", finding.callers},
          {"culprit", finding.culprit ? Json(finding.culprit->function) : Json()},
          {"per_second", finding.per_second},
          {"mean_ns", nanoseconds(finding.mean_ns)},
          {"evidence", finding.is_mostly_stalls ? "stalls" : "timed-calls"},
          {"handler", handler}};
}

Json slow_event_json(const SlowEvent& event, const std::string& handler) {
  return {{"call_id", or_null(event.call)},
          {"function", handler},
          {"evidence", event.call ? "timed-call" : "stall"},
          {"latency_ns", event.latency_ns},
          {"cause", name_of(event.cause)},
          {"detail", event.detail},
          {"stack", event.stack},
          {"source", text_or_null(event.source)},
          {"start_ns", event.start_ns},
          {"thread", event.thread}};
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
