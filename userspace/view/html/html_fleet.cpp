#include <deque>

#include "view/fleet_output.h"
#include "view/html/html_curves.h"
#include "view/html/html_page.h"

namespace microflow {

std::string fleet_html(const FleetReport& report, const std::vector<Quantile>& quantiles) {
  constexpr size_t kMostCurves = 7;
  std::vector<PageSection> sections;
  for (const FleetFunction& function : report.functions) {
    std::deque<Distribution> latencies;
    std::vector<QuantileRow> rows;
    std::vector<PageCurve> curves;
    const auto add = [&](const std::string& name, const FleetTotals& totals) {
      const Distribution& latency = latencies.emplace_back(totals.latency.distribution());
      rows.push_back({name, calls_and_hosts(totals), &latency});
      if (curves.size() < kMostCurves)
        curves.push_back({name, line_style(curves.size()), curve_of(rows.back())});
    };
    add("all", function.all);
    for (const auto& [value, totals] : function.groups) add(shown_value(value), totals);
    Html body =
        footnote(fleet_extent(function.all)) + quantile_tiles(rows.front(), quantiles) +
        curve_cards(curves,
                    rows.size() > kMostCurves ? "The curves are of the table's first rows." : "");
    if (rows.size() > 1) body += card("By " + report.basis.by, quantile_grid(rows, quantiles));
    sections.push_back({function.name, body});
  }
  return whole_page("report", sections, fleet_text(report, quantiles),
                    "The page names functions, hosts and labels.");
}

}  // namespace microflow
