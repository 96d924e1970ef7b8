#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "recording/summary.h"
#include "view/findings_answer.h"
#include "view/table.h"
#include "view/tail_output.h"
#include "view/why_output.h"

namespace microflow {
namespace {

// More would not fit on a screen. `report --tails` has them all.
constexpr size_t kFindingsShown = 3;
constexpr size_t kHandlersShown = 4;

std::string handlers_table(const WhyResult& result) {
  Table table("rrrrl");
  table.add_row({"calls/s", "p50", result.quantile.name, "lost to slow calls", "handler"});
  for (const Handler& handler :
       std::span(result.handlers).first(std::min(result.handlers.size(), kHandlersShown))) {
    const auto at = [&](double fraction) {
      const auto ns = handler.summary.latency.quantile(fraction);
      return ns ? format_duration(*ns) : "-";
    };
    table.add_row({format_count(std::llround(handler.calls_per_second())), at(0.5),
                   at(result.quantile.fraction),
                   handler.tail.threshold_ns
                       ? format_duration(1e9 * handler.tail.excess_share) + " a second"
                       : "-",
                   short_name(handler.summary.function)});
  }
  return table.render();
}

}  // namespace

std::string why_text(const WhyResult& result) {
  const auto& [summary, tail] = result.handlers.front();
  std::string text = paragraph(why_conclusion(result), 0, 0) + findings_text(tail, kFindingsShown) +
                     '\n' + handlers_table(result) + '\n';
  std::vector<std::string> sentences = result.doubts;
  std::ranges::copy(findings_evidence(summary, tail), std::back_inserter(sentences));
  sentences.push_back(why_capture(result));
  text += paragraph(join(sentences, " "), 0, 0) + "Next:\n";
  for (const std::string& command : result.next) text += "  " + printable(command) + '\n';
  return text;
}

}  // namespace microflow
