#include "view/build_output.h"

#include <fmt/core.h>

#include "base/units.h"
#include "view/arguments.h"
#include "view/diff_output.h"
#include "view/json_document.h"
#include "view/table.h"

namespace microflow {
namespace {

constexpr size_t kCallsListed = 10;
constexpr size_t kCallsInJson = 1000;

std::string more_than_listed(size_t count) {
  return count > kCallsListed
             ? paragraph(fmt::format("and {} more", format_count(count - kCallsListed)), 4)
             : "";
}

std::string wrong_calls_text(const FunctionSummary& production, const BuildResult& build) {
  if (build.wrong.empty()) return "";
  std::string text = paragraph(fmt::format("WRONG: B does not give production's result in {}.",
                                           count_of(build.wrong.size(), "call")));
  for (const auto& [id, detail] :
       std::span(build.wrong).first(std::min(build.wrong.size(), kCallsListed))) {
    text += paragraph(
                fmt::format("call {}: {}", id, call_text(production.function, production.call(id))),
                4, 6) +
            paragraph("B: " + detail, 6, 8);
  }
  return text + more_than_listed(build.wrong.size()) + '\n';
}

std::string slower_calls_text(const FunctionSummary& production, const BuildResult& build) {
  if (build.slower.empty()) return "";
  Table table("rrrl");
  table.add_row({"call", "A", "B", "arguments and result"});
  for (const auto& [id, baseline_ns, new_ns] :
       std::span(build.slower).first(std::min(build.slower.size(), kCallsListed))) {
    table.add_row({std::to_string(id), format_duration(std::max(baseline_ns, 0.0)),
                   format_duration(new_ns), call_text(production.function, production.call(id))});
  }
  return paragraph(fmt::format("Over 20% slower in {}, run after run: {}.", build.slower_in,
                               count_of(build.slower.size(), "call"))) +
         table.render(4) + more_than_listed(build.slower.size()) + '\n';
}

}  // namespace

std::string build_text(const FunctionReplay& function, const BuildResult& build) {
  if (!build.incompatibility.empty()) return paragraph(build.incompatibility + ".");
  std::string text = "\n" + wrong_calls_text(function.production, build);
  for (const ScenarioResult& scenario : function.scenarios) {
    if (!scenario.comparison) continue;
    Comparison comparison = *scenario.comparison;
    comparison.summary =
        fmt::format("{}: {}. {}", scenario.name, name_of(comparison.verdict), comparison.summary);
    text += comparison_text(comparison);
  }
  text += slower_calls_text(function.production, build);
  text += paragraph(fmt::format("{} of {} verified in both builds.", format_count(build.compared),
                                count_of(function.replayed.total(), "captured call")));
  for (const auto& [status, count] : build.calls.counts()) {
    if (status == Status::kVerified) continue;
    text += paragraph(fmt::format("{} {}, {}: {}", format_count(count), name_of(status),
                                  can_be_timed(status) ? "timed" : "left out",
                                  build.calls.commonest_detail(status)),
                      4, 6);
  }
  if (build.with_new_system_calls > 0)
    text += paragraph(fmt::format(
        "In {}, B makes system calls that A does not. Their cost is not in these times.",
        count_of(build.with_new_system_calls, "call")));
  return text;
}

Json build_json(const FunctionReplay& function, const BuildResult& build) {
  const auto call_json = [&](RowId id, const Json& more) {
    Json json = {{"call_id", id}};
    json.update(call_values_json(function.production.function, function.production.call(id)));
    json.update(more);
    return json;
  };
  Json wrong = Json::array();
  for (const auto& [id, detail] : build.wrong) {
    if (wrong.size() < kCallsInJson) wrong.push_back(call_json(id, {{"detail", detail}}));
  }
  Json slower = Json::array();
  for (const auto& [id, baseline_ns, new_ns] : build.slower) {
    if (slower.size() < kCallsInJson)
      slower.push_back(call_json(id, {{"a_ns", baseline_ns}, {"b_ns", new_ns}}));
  }
  Json excluded = Json::object();
  Json reasons = Json::object();
  for (const auto& [status, count] : build.calls.counts()) {
    if (can_be_timed(status)) continue;
    excluded[name_of(status)] = count;
    reasons[name_of(status)] = build.calls.commonest_detail(status);
  }
  return {{"incompatible", build.incompatibility.empty() ? Json() : Json(build.incompatibility)},
          {"new_verified", build.compared},
          {"new_excluded", excluded},
          {"new_excluded_because", reasons},
          {"new_system_calls", build.with_new_system_calls},
          {"wrong", build.wrong.size()},
          {"wrong_calls", wrong},
          {"slower_calls", slower}};
}

}  // namespace microflow
