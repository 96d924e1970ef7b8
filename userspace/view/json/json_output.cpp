#include "view/json/json_output.h"

#include <cmath>

#include "os/system_call.h"
#include "view/arguments.h"
#include "view/build_output.h"
#include "view/diff_output.h"
#include "view/json/json_values.h"
#include "view/latency_driver.h"

namespace microflow {
namespace {

Json driver_json(const FunctionSummary& summary) {
  const auto driver = find_latency_driver(summary);
  if (!driver) return nullptr;
  const auto group = [](const std::string& values, double median_ns) {
    return Json{{"values", values}, {"median_ns", median_ns > 0 ? nanoseconds(median_ns) : Json()}};
  };
  return {{"argument", driver->name},
          {"share_of_rank_variance", driver->dependence.share},
          {"fastest", group(driver->lowest_values, driver->dependence.lowest.median_effect)},
          {"slowest", group(driver->highest_values, driver->dependence.highest.median_effect)}};
}

Json pause_json(const FunctionSummary& summary) {
  const Distribution pauses = summary.pauses();
  return pauses.count() > 0 ? latency_json(pauses, {}) : Json();
}

Json coverage_json(const std::optional<Coverage>& coverage) {
  if (!coverage) return nullptr;
  return {{"calls", coverage->calls},
          {"tail", or_null(coverage->tail)},
          {"tail_is", coverage->is_tail_by_size ? "longest-tenth" : "above-p99"}};
}

Json user_latency_json(const FunctionSummary& summary, const std::vector<Quantile>& quantiles) {
  return summary.user_latency.count() > 0 ? latency_json(summary.user_latency, quantiles) : Json();
}

Json kernel_json(const FunctionSummary& summary, const std::vector<Quantile>& quantiles) {
  const Distribution& times = summary.kernel_time;
  return times.count() > 0 ? latency_json(times, quantiles) : Json();
}

Json system_calls_json(const Call& call) {
  Json list = Json::array();
  for (const SystemCall& each : call.system_calls())
    list.push_back({{"name", system_call_name(each.number)},
                    {"result", each.result},
                    {"kernel_ns", or_null(each.kernel_ns)}});
  return list;
}

Json scenario_json(const ScenarioResult& scenario, const std::vector<std::string>& events,
                   const std::vector<Quantile>& extra) {
  Json counters = Json::object();
  for (const std::string& event : events) counters[event] = nullptr;
  counters.update(scenario.counters.counts);
  Json intervals;
  for (const auto& quantiles : {default_quantiles(), extra}) {
    for (const auto& [name, fraction] : quantiles) {
      const auto interval = scenario.interval(fraction);
      intervals[name] =
          interval ? Json{nanoseconds(interval->first), nanoseconds(interval->second)} : Json();
    }
  }
  return {{"latency_ns", latency_json(scenario.latency, extra)},
          {"ci_ns", intervals},
          {"counters", counters},
          {"top_down", top_down_json(scenario.counters.top_down)},
          {"state", scenario.state},
          {"calls", scenario.calls},
          {"disturbed", scenario.disturbed},
          {"left_out", scenario.left_out},
          {"reason", scenario.reason.empty() ? Json() : Json(scenario.reason)}};
}

Json fit_json(const FitResult& fit) {
  Json errors = Json::object();
  for (const FitResult::Error& error : fit.held_out) {
    errors[error.quantile] = {{"target_ns", nanoseconds(error.target_ns)},
                              {"replayed_ns", nanoseconds(error.replayed_ns)},
                              {"error", error.relative()}};
  }
  Json states;
  for (const FitResult::Aspect& aspect : fit.aspects)
    states[aspect.key] = {{"fitted", aspect.chosen}, {"range", {aspect.least, aspect.most}}};
  const auto distance = [](const std::optional<ProfileMatch>& profile) {
    return profile ? Json(profile->distance) : Json();
  };
  const auto noise = [](const std::optional<ProfileMatch>& profile) {
    return profile ? Json(profile->noise) : Json();
  };
  Json candidates = Json::array();
  for (const FitResult::Candidate& each : fit.candidates) {
    candidates.push_back({{"state", each.name},
                          {"allowed", each.is_allowed},
                          {"latency_error", each.latency_error},
                          {"profile_distance", distance(each.profile)},
                          {"profile_noise", noise(each.profile)}});
  }
  return {{"good", fit.is_good},
          {"good_p99", or_null(fit.has_good_p99)},
          {"state", fit.state},
          {"profile_distance", distance(fit.profile)},
          {"profile_noise", noise(fit.profile)},
          {"profile_samples", fit.profile ? Json(fit.profile->production_samples) : Json()},
          {"profile_unreplayed_share", fit.profile ? Json(fit.profile->unreplayed_share) : Json()},
          {"candidates", candidates},
          {"replayed_share", fit.replayed_share},
          {"target", fit.is_to_replayed_calls ? "replayed-calls" : "all-calls"},
          {"held_out", errors},
          {"states", states},
          {"constrained_by", fit.constrained_by},
          {"tail_quantile", fit.tail_quantile},
          {"tail_unexplained", or_null(fit.tail_unexplained)}};
}

Json tail_split_json(const std::optional<TailSplit>& split) {
  if (!split) return {};
  Json causes = Json::object();
  for (const auto& [cause, share] : split->causes) causes[name_of(cause)] = share;
  return {{"p99_ns", nanoseconds(split->p99_ns)},
          {"input_ns", nanoseconds(split->input_ns)},
          {"state_ns", nanoseconds(split->state_ns)},
          {"system_ns", nanoseconds(split->system_ns)},
          {"unexplained_ns", nanoseconds(split->unexplained_ns())},
          {"causes", causes}};
}

Json function_json(const FunctionSummary& summary, const std::vector<Quantile>& quantiles) {
  const bool has_calls = summary.latency.count() > 0;
  return {
      {"name", summary.function.name},
      {"symbol", summary.function.symbol},
      {"object", summary.object_path},
      {"is_region", summary.function.region != nullptr},
      {"copy_of", summary.function.copy_of.empty() ? Json() : Json(summary.function.copy_of)},
      {"host", summary.run.host.name},
      {"labels", summary.run.shown_labels()},
      {"finished", summary.run.finished},
      {"thinned", summary.run.is_thinned},
      {"duration_ns", std::llround(summary.times.duration_ns)},
      {"entries", summary.counts.entries},
      {"completed", summary.counts.completed},
      {"abandoned", summary.counts.abandoned},
      {"unpaired", summary.counts.unpaired},
      {"in_flight", summary.in_flight()},
      {"outlasted", summary.counts.outlasted},
      {"untimed", summary.counts.untimed},
      {"lost", summary.counts.lost},
      {"probes", name_of(summary.function.probes)},
      {"overhead_ns", nanoseconds(summary.function.overhead_ns)},
      {"probed_time_fraction", summary.probed_fraction()},
      {"overhead_fraction", summary.overhead_fraction()},
      {"budget", or_null(summary.run.budget)},
      {"probe_floor_ns", nanoseconds(summary.floor_ns)},
      {"uncertainty_ns", has_calls ? nanoseconds(summary.latency.resolution()) : Json()},
      {"nested_probe_cost_ns", nanoseconds(summary.nested_cost_ns)},
      {"latency_ns", latency_json(summary.latency, quantiles)},
      {"raw_latency_ns", latency_json(summary.raw_latency, quantiles)},
      {"user_latency_ns", user_latency_json(summary, quantiles)},
      {"effective_calls", std::llround(summary.latency.effective_count())},
      {"histogram", histogram_json(summary.latency)},
      {"goes_with", driver_json(summary)},
      {"pause_ns", pause_json(summary)},
      {"counters", summary.counts_per_call()},
      {"captured", summary.captured.total()},
      {"verified", summary.captured.count(Status::kVerified)},
      {"unchecked", summary.captured.count(Status::kUnchecked)},
      {"raced", summary.captured.count(Status::kRaced)},
      {"excluded", excluded_json(summary.captured)},
      {"stands_for", coverage_json(summary.replayable_coverage())},
      {"notes", summary.function.notes},
  };
}

}  // namespace

std::string report_json(const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles) {
  Json list = Json::array();
  for (const FunctionSummary& summary : functions)
    list.push_back(function_json(summary, quantiles));
  Json totals = Json::array();
  for (const CopyGroup& group : copy_groups(functions)) {
    totals.push_back({{"name", group.name},
                      {"copies", group.copies.size()},
                      {"completed", group.latency.count()},
                      {"probes", group.probes()},
                      {"latency_ns", latency_json(group.latency, quantiles)}});
  }
  return json_document({{"functions", list}, {"all_copies", totals}});
}

std::string replay_json(const ReplayResult& result, const std::vector<Quantile>& quantiles) {
  Json list = Json::array();
  for (const FunctionReplay& function : result.functions) {
    Json scenarios = Json::object();
    for (const ScenarioResult& scenario : function.scenarios) {
      scenarios[scenario.name] = scenario_json(scenario, result.events, quantiles);
      if (!function.build) continue;
      scenarios[scenario.name].update(
          {{"baseline_ns", latency_json(scenario.baseline, quantiles)},
           {"comparison", scenario.comparison ? comparison_json(*scenario.comparison) : Json()}});
    }
    list.push_back({
        {"name", function.production.function.name},
        {"captured", function.replayed.total()},
        {"replayed", function.replayed.timeable()},
        {"verified", function.replayed.count(Status::kVerified)},
        {"unchecked", function.replayed.count(Status::kUnchecked)},
        {"raced", function.replayed.count(Status::kRaced)},
        {"excluded", excluded_json(function.replayed)},
        {"stands_for", coverage_json(function.coverage)},
        {"above_p99",
         {{"captured", function.tail_calls}, {"excluded", function.tail_calls_excluded}}},
        {"with_emulated_syscalls", function.calls_with_emulated_syscalls},
        {"production",
         {{"latency_ns", latency_json(function.production.latency, quantiles)},
          {"user_latency_ns", user_latency_json(function.production, quantiles)},
          {"kernel_ns", kernel_json(function.production, quantiles)}}},
        {"fit_to", function.application
                       ? Json{{"latency_ns", latency_json(*function.application, quantiles)}}
                       : Json()},
        {"scenarios", scenarios},
        {"fit", function.fit ? fit_json(*function.fit) : Json()},
        {"tail_split", tail_split_json(function.tail_split)},
        {"tail_verdict", function.tail_verdict ? Json{{"kind", function.tail_verdict->kind},
                                                      {"text", function.tail_verdict->text}}
                                               : Json()},
        {"notes", function.notes},
    });
    if (function.build) list.back().update(build_json(function, *function.build));
  }
  Json document = {{"cpu", result.cpu},
                   {"runs", result.runs},
                   {"timer_cost_ns", nanoseconds(result.timer_cost_ns)},
                   {"estimated_ns_per_cycle", or_null(result.ns_per_cycle)},
                   {"shared_core_share", or_null(result.shared_core_share)},
                   {"counters_unavailable", result.uncounted},
                   {"functions", list}};
  if (result.gate) document["gate"] = gate_json(*result.gate);
  return json_document(document);
}

std::string calls_json(const std::vector<FunctionSummary>& functions) {
  Json list = Json::array();
  for (const FunctionSummary& summary : functions) {
    for (const Call& call : summary.calls) {
      Json values = captured_values_json(summary, call);
      list.push_back({
          {"call_id", call.id},
          {"function", summary.function.name},
          {"origin", call.shown_origin()},
          {"args", std::move(values["args"])},
          {"return", std::move(values["return"])},
          {"incomplete", std::move(values["incomplete"])},
          {"latency_ns", nanoseconds(call.latency_ns)},
          {"raw_latency_ns", or_null(call.raw_latency_ns)},
          {"pause_ns", or_null(call.pause_ns)},
          {"status", name_of(call.verdict.status)},
          {"detail", call.verdict.detail},
          {"compared",
           {{"return", call.verdict.compared_return}, {"bytes", call.verdict.compared_bytes}}},
          {"wrote_long_lived", call.verdict.wrote_long_lived},
          {"weight", call.weight},
          {"start_ns", call.start_ns},
          {"thread", call.thread.id},
          {"cpu", call.cpu},
          {"counters", call.counters},
          {"system_calls", system_calls_json(call)},
      });
    }
  }
  return json_document({{"calls", list}});
}

}  // namespace microflow
