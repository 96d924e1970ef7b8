#include "view/html/html_curves.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "import/formats.h"
#include "view/diff_output.h"
#include "view/html/html_page.h"
#include "view/json_document.h"

namespace microflow {
namespace {

// Returns the quantiles to plot: every half percent up to p98, and then a fixed number of steps
// from p99 to p99.9, from p99.9 to p99.99, and so on.
std::vector<double> drawn_fractions() {
  constexpr std::array kRests = {9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.5, 2.0, 1.5, 1.2, 1.0};
  std::vector<double> fractions = {0.001, 0.002};
  for (int step = 1; step <= 196; ++step) fractions.push_back(step / 200.0);
  for (const double fraction : {0.982, 0.985, 0.988, 0.99}) fractions.push_back(fraction);
  for (int digits = 3; digits <= 8; ++digits) {
    for (const double rest : kRests) fractions.push_back(1 - rest / std::pow(10.0, digits));
  }
  return fractions;
}

// With few runs, an upper bound can be finite but too large to mean anything.
bool is_bounded_above(const Bounds& bounds) { return bounds.high < kLongestImportedNs; }

// Returns null unless some curve has at least two points within `fractions`.
Json curves_json(const std::vector<PageCurve>& curves, const Bounds& fractions) {
  Json data;
  for (const PageCurve& curve : curves) {
    Json points = Json::array();
    for (const auto& [fraction, ns, band] : curve.points) {
      if (fraction < fractions.low || fraction > fractions.high || !(ns > 0)) continue;
      const Json low = band && band->low > 0 ? drawn_ns(band->low) : Json(0);
      points.push_back({{"fraction", std::round(fraction * 1e10) / 1e10},
                        {"ns", drawn_ns(ns)},
                        {"low", band ? low : Json()},
                        {"high", band && is_bounded_above(*band) ? drawn_ns(band->high) : Json()}});
    }
    if (points.size() < 2) continue;
    data["has_legend"] = curves.size() > 1;
    data["series"].push_back({{"name", printable(curve.name)},
                              {"hue", curve.style.hue},
                              {"dashes", curve.style.dashes},
                              {"points", points}});
  }
  return data;
}

struct ShownValue {
  std::string value;
  std::string remark;
};

ShownValue shown_extreme(const Distribution& latency, std::optional<double> ns) {
  if (ns) return {format_duration(*ns), ""};
  if (latency.count() == 0) return {"–", ""};
  return {format_unresolved(latency.resolution()), "too short to measure"};
}

ShownValue shown_quantile(const QuantileRow& row, double fraction) {
  const Distribution& latency = *row.latency;
  if (latency.count() > 0 && !latency.has_samples_for(fraction)) {
    const uint64_t needed = samples_needed(fraction);
    // Repeated or unequally weighted timings count as fewer samples, so even a large count can fall
    // short.
    return {"–", latency.count() < needed ? "takes " + count_of(needed, "call") : "too few calls"};
  }
  const auto ns = latency.quantile(fraction);
  if (!ns) return shown_extreme(latency, ns);
  const auto bounds = row.interval ? row.interval(fraction) : std::nullopt;
  return {format_duration(*ns), bounds ? duration_range(*bounds) : "no interval"};
}

Html grid_cell(const ShownValue& shown) { return shown.value + element("small", shown.remark); }

}  // namespace

LineStyle line_style(size_t index) {
  static constexpr std::array kHues = {"blue", "orange", "green", "red", "pink", "sky", "grey"};
  static constexpr std::array kDashes = {"", "7 3", "2 2", "9 3 2 3"};
  return {kHues.at(index % kHues.size()), kDashes.at(index % kDashes.size())};
}

Html curve_cards(const std::vector<PageCurve>& curves, const std::string& bands) {
  const char* ecdf_title = "Share of calls up to each latency";
  const char* tail_title = "Latency by percentile";
  const char* reason = "there are too few values, or they are too short to measure";
  // Beyond p99.9 an ECDF is flat, and would only take room from the rest.
  const Json all = curves_json(curves, {0, 0.9991});
  const Json upper = curves_json(curves, {0.5, 1});
  if (all.is_null()) return unavailable_card(ecdf_title, reason);
  return side_by_side(
      chart_card(ecdf_title, "ecdf", all, bands) +
      (upper.is_null()
           ? unavailable_card(tail_title, reason)
           : chart_card(tail_title, "percentiles", upper,
                        "A line ends where the values become too few to support it. A band that "
                        "runs off the edge has no useful bound on that side.")));
}

std::vector<CurvePoint> curve_of(const QuantileRow& row) {
  std::vector<CurvePoint> points;
  for (const double fraction : drawn_fractions()) {
    if (const auto ns = row.latency->quantile(fraction))
      points.push_back({fraction, *ns, row.interval ? row.interval(fraction) : std::nullopt});
  }
  return points;
}

Html quantile_grid(const std::vector<QuantileRow>& rows, const std::vector<Quantile>& quantiles) {
  std::vector<std::vector<Html>> cells = {{"", "min"}};
  for (const Quantile& quantile : quantiles) cells[0].emplace_back(quantile.name);
  cells[0].emplace_back("max");
  for (const QuantileRow& row : rows) {
    const Distribution& latency = *row.latency;
    std::vector<Html>& line = cells.emplace_back();
    line.push_back(row.label + element("small", row.basis));
    line.push_back(grid_cell(shown_extreme(latency, latency.min())));
    for (const Quantile& quantile : quantiles)
      line.push_back(grid_cell(shown_quantile(row, quantile.fraction)));
    line.push_back(grid_cell(shown_extreme(latency, latency.max())));
  }
  return grid_table(cells);
}

Html quantile_tiles(const QuantileRow& row, const std::vector<Quantile>& quantiles) {
  Html tiles;
  for (const auto& [name, fraction] : quantiles) {
    const ShownValue shown = shown_quantile(row, fraction);
    tiles += tile(name, shown.value, shown.remark);
  }
  const std::string most = shown_extreme(*row.latency, row.latency->max()).value;
  return styled("div", "tiles", tiles + tile("max", most, row.basis));
}

Html tile(const std::string& name, const std::string& value, const std::string& remark) {
  return styled("div", "tile",
                element("small", name) + element("b", value) + element("small", remark));
}

std::string duration_range(const Bounds& bounds) {
  if (!is_bounded_above(bounds))
    return bounds.low > 0 ? format_duration(bounds.low) + " or more" : "no interval";
  if (bounds.low <= 0) return "up to " + format_duration(bounds.high);
  return fmt::format("{} to {}", format_duration(bounds.low), format_duration(bounds.high));
}

Json drawn_ns(std::optional<double> ns) {
  if (!ns || !(*ns > 0) || !std::isfinite(*ns)) return nullptr;
  return *ns < 1 ? *ns : std::round(*ns * 1000) / 1000;
}

}  // namespace microflow
