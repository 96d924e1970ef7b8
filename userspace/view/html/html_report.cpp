#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"
#include "paths/findings/findings.h"
#include "view/findings_answer.h"
#include "view/html/html.h"
#include "view/html/html_arguments.h"
#include "view/html/html_findings.h"
#include "view/html/html_heat_map.h"
#include "view/html/html_page.h"
#include "view/html/html_recording.h"
#include "view/html/html_tails.h"
#include "view/text/summary_text.h"
#include "view/text/text_output.h"
#include "view/why_output.h"

namespace microflow {
namespace {

Html tail_conclusion(const FunctionSummary& summary) {
  if (!summary.watch) return {};
  const TailFindings tail = find_tail_causes(summary);
  return findings_card(findings_conclusion(summary, tail), tail, findings_evidence(summary, tail)) +
         flame_card(tail);
}

// `conclusion` goes first.
Html report_section(Recording& recording, const FunctionSummary& summary,
                    const std::vector<Quantile>& quantiles, const Html& conclusion) {
  Html heading = recording_heading(summary) + conclusion;
  if (is_explored(summary)) return heading;
  if (summary.latency.count() == 0) return heading + recording_facts(summary);
  const QuantileRow row = production_row(recording, summary);
  return heading + quantile_tiles(row, quantiles) +
         curve_cards({{"latency", {}, curve_of(row)}},
                     fmt::format("Bands and ranges are 95% intervals of each quantile, which {}.",
                                 production_bands(summary))) +
         side_by_side(heat_map_card(recording, summary) +
                      argument_card(summary, {production_timings(summary, {"ink", ""})})) +
         tails_card(summary) + recording_facts(summary);
}

Html copies_section(Recording& recording, const CopyGroup& group,
                    const std::vector<Quantile>& quantiles) {
  std::vector<QuantileRow> rows = {{"all", count_of(group.latency.count(), "call") + " timed",
                                    &group.latency, [](double) { return std::nullopt; }}};
  for (const FunctionSummary* copy : group.copies) {
    if (copy->latency.count() == 0) continue;
    rows.push_back(production_row(recording, *copy));
    rows.back().label = group.label_of(*copy);
  }
  return card(fmt::format("Its {} copies together, of which {} had calls", group.copies.size(),
                          rows.size() - 1),
              quantile_grid(rows, quantiles));
}

}  // namespace

std::string why_html(Recording& recording, const WhyResult& result) {
  const auto& [summary, tail] = result.handlers.front();
  std::vector<std::string> notes = result.doubts;
  std::ranges::copy(findings_evidence(summary, tail), std::back_inserter(notes));
  const Html answer =
      findings_card(why_conclusion(result), tail, notes) + flame_card(tail) +
      card("Next", element("p", why_capture(result)) + element("pre", join(result.next, "\n")));
  std::vector<PageSection> sections;
  sections.reserve(result.handlers.size());
  for (const Handler& each : result.handlers) {
    sections.push_back({each.summary.function.name,
                        report_section(recording, each.summary, default_quantiles(),
                                       sections.empty() ? answer : tail_conclusion(each.summary))});
  }
  return whole_page("why", sections, why_text(result), kPageHoldsArguments);
}

std::string report_html(Recording& recording, const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles) {
  std::vector<PageSection> sections;
  const std::vector<CopyGroup> groups = copy_groups(functions);
  sections.reserve(groups.size() + functions.size());
  for (const CopyGroup& group : groups)
    sections.push_back({group.name + ", all copies", copies_section(recording, group, quantiles)});
  for (const FunctionSummary& summary : functions) {
    if (!is_idle_copy(summary, groups))
      sections.push_back({summary.function.name,
                          report_section(recording, summary, quantiles, tail_conclusion(summary))});
  }
  return whole_page("report", sections, report_text(functions, quantiles), kPageHoldsArguments);
}

}  // namespace microflow
