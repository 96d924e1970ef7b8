
#include "view/html/html_curves.h"
#include "view/html/html_page.h"
#include "view/imported_output.h"
#include "view/imported_summary.h"

namespace microflow {

std::string imported_html(const Imported& imported, const std::vector<Quantile>& quantiles) {
  std::vector<PageSection> sections;
  for (const ImportedSeries& series : imported.series) {
    Html tiles;
    for (const auto& [name, fraction] : quantiles) {
      const auto [value, remark] = quantile_in_words(series.latencies, fraction);
      tiles += tile(name, value, remark);
    }
    Html body = footnote(imported_origin(imported)) + footnote(series_basis(series)) +
                styled("div", "tiles", tiles);
    if (std::vector<CurvePoint> curve = quantile_curve(series.latencies); curve.size() > 1) {
      body += curve_cards(
          {{"latency", {}, std::move(curve)}},
          "Bands and ranges are 95% intervals of each quantile, out to the edges of any buckets.");
    }
    sections.push_back({series.name, body});
  }
  return whole_page("report", sections, imported_text(imported, quantiles),
                    "The page holds the names in the imported file.");
}

}  // namespace microflow
