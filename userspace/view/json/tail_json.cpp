#include "paths/findings/findings.h"
#include "paths/findings/slow_events.h"
#include "view/arguments.h"
#include "view/findings_answer.h"
#include "view/json/json_values.h"
#include "view/json_document.h"
#include "view/tail_output.h"
#include "view/text/path_text.h"
#include "view/why_output.h"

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
          {"caused_by_recorder", tail.is_recorders_fault},
          {"spans_cut", tail.spans_cut},
          {"path", tail.path ? path_json(*tail.path) : Json()}};
}

void add_findings(Json& list, const FunctionSummary& summary, const TailFindings& tail) {
  for (const TailFinding& finding : tail.findings)
    list.push_back(finding_json(finding, summary.function.name));
}

}  // namespace

std::string why_json(const WhyResult& result) {
  Json handlers = Json::array();
  for (const Handler& handler : result.handlers) {
    handlers.push_back(
        {{"name", handler.summary.function.name},
         {"calls_per_second", handler.calls_per_second()},
         {"latency_ns", latency_json(handler.summary.latency, {result.quantile})},
         {"excess_ns_per_second",
          handler.tail.threshold_ns ? nanoseconds(1e9 * handler.tail.excess_share) : Json()}});
  }
  const auto& [summary, tail] = result.handlers.front();
  Json findings = Json::array();
  add_findings(findings, summary, tail);
  std::vector<std::string> notes = result.doubts;
  std::ranges::copy(findings_evidence(summary, tail), std::back_inserter(notes));
  return json_document(
      {{"conclusion", why_conclusion(result)},
       {"handlers", handlers},
       {"function", summary.function.name},
       {"findings", findings},
       {"notes", notes},
       {"captured", result.captured ? Json(result.captured->function.name) : Json()},
       {"next", result.next}});
}

std::string tails_json(const std::vector<FunctionSummary>& functions,
                       const std::map<RowId, std::string>& missing_paths, bool with_findings) {
  Json findings = Json::array();
  Json watches = Json::array();
  Json tails = Json::array();
  Json stalls = Json::array();
  for (const FunctionSummary& summary : functions) {
    if (!summary.watch) continue;
    if (with_findings) add_findings(findings, summary, find_tail_causes(summary));
    for (const SlowEvent& event : with_findings ? slow_events(summary) : std::vector<SlowEvent>()) {
      if (!event.call) stalls.push_back(slow_event_json(event, summary.function.name));
    }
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
  return json_document(
      {{"findings", findings}, {"watches", watches}, {"tails", tails}, {"stalls", stalls}});
}

}  // namespace microflow
