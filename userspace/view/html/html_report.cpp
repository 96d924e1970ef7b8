#include <fmt/core.h>

#include "base/units.h"
#include "view/html.h"
#include "view/html_arguments.h"
#include "view/html_heat_map.h"
#include "view/html_page.h"
#include "view/html_recording.h"
#include "view/html_tails.h"
#include "view/summary_text.h"
#include "view/text_output.h"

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

}  // namespace

std::string report_html(Recording& recording, const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles) {
  std::vector<PageSection> sections;
  sections.reserve(functions.size());
  for (const FunctionSummary& summary : functions)
    sections.push_back({summary.function.name, report_section(recording, summary, quantiles)});
  return whole_page("report", sections, report_text(functions, quantiles), kPageHoldsArguments);
}

}  // namespace microflow
