#include <fmt/core.h>

#include "base/units.h"
#include "view/html/html.h"
#include "view/html/html_arguments.h"
#include "view/html/html_heat_map.h"
#include "view/html/html_page.h"
#include "view/html/html_recording.h"
#include "view/html/html_tails.h"
#include "view/text/summary_text.h"
#include "view/text/text_output.h"

namespace microflow {
namespace {

Html report_section(Recording& recording, const FunctionSummary& summary,
                    const std::vector<Quantile>& quantiles) {
  Html heading = recording_heading(summary);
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

std::string report_html(Recording& recording, const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles) {
  std::vector<PageSection> sections;
  const std::vector<CopyGroup> groups = copy_groups(functions);
  sections.reserve(groups.size() + functions.size());
  for (const CopyGroup& group : groups)
    sections.push_back({group.name + ", all copies", copies_section(recording, group, quantiles)});
  for (const FunctionSummary& summary : functions) {
    if (!is_idle_copy(summary, groups))
      sections.push_back({summary.function.name, report_section(recording, summary, quantiles)});
  }
  return whole_page("report", sections, report_text(functions, quantiles), kPageHoldsArguments);
}

}  // namespace microflow
