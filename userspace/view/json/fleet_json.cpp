#include <cmath>

#include "base/wall_time.h"
#include "view/fleet_output.h"
#include "view/json/json_values.h"

namespace microflow {
namespace {

Json utc_json(int64_t unix_ns) { return format_utc(unix_ns, "%FT%TZ"); }

Json basis_json(const FleetBasis& basis) {
  return {{"files", basis.files},
          {"unreadable_files", basis.unreadable_files},
          {"by", text_or_null(basis.by)}};
}

Json extent_json(const FleetTotals& totals) {
  return {{"runs", totals.runs},
          {"thinned_runs", totals.thinned_runs},
          {"hosts", totals.hosts.size()},
          {"builds", totals.builds},
          {"since", utc_json(totals.first_unix_ns)},
          {"until", utc_json(totals.last_unix_ns)},
          {"duration_ns", std::round(totals.duration_ns)}};
}

Json totals_json(Json json, const FleetTotals& totals, const std::vector<Quantile>& quantiles) {
  const Distribution latency = totals.latency.distribution();
  json.update(extent_json(totals));
  json.update({{"entries", totals.counts.entries},
               {"completed", totals.counts.completed},
               {"abandoned", totals.counts.abandoned},
               {"unpaired", totals.counts.unpaired},
               {"outlasted", totals.counts.outlasted},
               {"untimed", totals.counts.untimed},
               {"lost", totals.counts.lost},
               {"probed_time_fraction", totals.share_of_time(totals.probed_ns)},
               {"overhead_fraction", totals.share_of_time(totals.overhead_ns)},
               {"uncertainty_ns", latency.count() > 0 ? nanoseconds(latency.resolution()) : Json()},
               {"latency_ns", latency_json(latency, quantiles)},
               {"effective_calls", std::llround(latency.effective_count())},
               {"estimated_calls", std::round(latency.total_weight())}});
  return json;
}

}  // namespace

std::string fleet_json(const FleetReport& report, const std::vector<Quantile>& quantiles) {
  Json document = basis_json(report.basis);
  Json& functions = document["functions"] = Json::array();
  for (const FleetFunction& function : report.functions) {
    Json json = totals_json({{"name", function.name}}, function.all, quantiles);
    json["histogram"] = histogram_json(function.all.latency.distribution());
    Json& groups = json["groups"] = Json::array();
    for (const auto& [value, totals] : function.groups)
      groups.push_back(totals_json({{"value", text_or_null(value)}}, totals, quantiles));
    functions.push_back(std::move(json));
  }
  return json_document(document);
}

std::string fleet_tails_json(const FleetTails& tails) {
  Json findings = Json::array();
  Json watches = Json::array();
  Json causes = Json::array();
  Json events = Json::array();
  for (const FleetFunctionTails& function : tails.functions) {
    const FleetTotals& all = function.all;
    if (all.runs == 0) continue;
    for (const TailFinding& finding : function.findings)
      findings.push_back(finding_json(finding, function.name));
    watches.push_back({{"function", function.name},
                       {"triggers", function.triggers},
                       {"triggered", function.triggered},
                       {"watched_time_fraction", all.share_of_time(all.admitted_ns)}});
    watches.back().update(extent_json(all));
    for (const auto& [key, totals] : function.causes) {
      causes.push_back({{"function", function.name},
                        {"value", text_or_null(key.first)},
                        {"cause", name_of(key.second)},
                        {"calls", totals.calls},
                        {"stalls", totals.stalls},
                        {"total_ns", totals.total_ns},
                        {"slowest_ns", totals.slowest_ns}});
    }
    for (const FleetEvent& each : function.slowest) {
      events.push_back(slow_event_json(each.event, function.name));
      events.back().update({{"time", utc_json(each.unix_ns)},
                            {"unix_ns", each.unix_ns},
                            {"host", each.host},
                            {"value", text_or_null(each.group)},
                            {"file", each.file}});
    }
  }
  Json document = basis_json(tails.basis);
  document.update(
      {{"findings", findings}, {"watches", watches}, {"causes", causes}, {"tails", events}});
  return json_document(document);
}

}  // namespace microflow
