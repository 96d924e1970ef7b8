#include "view/arguments.h"
#include "view/json_document.h"
#include "view/tail_output.h"
#include "view/text/path_text.h"

namespace microflow {
namespace {

Json tail_json(const FunctionSummary& summary, const Tail& tail) {
  const Call& call = summary.call(tail.call);
  Json breakdown;
  Json details = Json::object();
  for (const CauseShare& each : tail.causes) {
    breakdown[name_of(each.cause)] = each.duration_ns;
    if (!each.detail.empty()) details[name_of(each.cause)] = each.detail;
  }
  Json spans = Json::array();
  for (const TailSpan& span : tail.spans) {
    spans.push_back({{"start_ns", span.start_ns},
                     {"duration_ns", span.duration_ns},
                     {"cause", name_of(span.cause)},
                     {"detail", span.detail},
                     {"cpu", span.cpu}});
  }
  Json callers = Json::array();
  for (const Caller& caller : tail.callers)
    callers.push_back({{"name", caller.name}, {"return_address", caller.return_address.hex()}});
  Json values = captured_values_json(summary, call);
  return {{"call_id", call.id},
          {"function", summary.function.name},
          {"latency_ns", tail.latency_ns()},
          {"cause", name_of(tail.causes.front().cause)},
          {"detail", tail.causes.front().detail},
          {"breakdown_ns", breakdown},
          {"details", details},
          {"args", std::move(values["args"])},
          {"return", std::move(values["return"])},
          {"status", name_of(call.verdict.status)},
          {"start_ns", call.start_ns},
          {"thread", call.thread.id},
          {"cpu", call.cpu},
          {"callers", callers},
          {"spans", spans},
          {"spans_cut", tail.spans_cut},
          {"path", tail.path ? path_json(*tail.path) : Json()}};
}

}  // namespace

std::string tails_json(const std::vector<FunctionSummary>& functions,
                       const std::map<RowId, std::string>& missing_paths) {
  Json watches = Json::array();
  Json tails = Json::array();
  for (const FunctionSummary& summary : functions) {
    if (!summary.watch) continue;
    watches.push_back({{"function", summary.function.name},
                       {"trigger", summary.watch->trigger},
                       {"threshold_ns", or_null(summary.watch->threshold_ns)},
                       {"triggered", summary.watch->triggered},
                       {"lost", summary.watch->lost},
                       {"watched_time_fraction", summary.watched_fraction()}});
    for (const Tail& tail : summary.tails) {
      tails.push_back(tail_json(summary, tail));
      const auto missing = missing_paths.find(tail.call);
      if (!tail.path && missing != missing_paths.end())
        tails.back()["path_unavailable"] = missing->second;
    }
  }
  return json_document({{"watches", watches}, {"tails", tails}});
}

}  // namespace microflow
