// Distributions on a page: their quantiles as charts, as a table and as tiles.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "stats/comparison.h"
#include "view/html_markup.h"

namespace microflow {

struct LineStyle {
  const char* hue = "blue";  // as html_assets/page.css names it
  const char* dashes = "";
};

// No two of the first 28 are alike.
LineStyle line_style(size_t index);

struct PageCurve {
  std::string name;
  LineStyle style;
  std::vector<CurvePoint> points;
};

// The ECDF beside the log-percentile plot. `bands` says what the bands are.
Html curve_cards(const std::vector<PageCurve>& curves, const std::string& bands);

struct QuantileRow {
  Html label;
  std::string basis;
  const Distribution* latency = nullptr;
  // The 95% interval of a quantile that `latency` supports.
  std::function<std::optional<Bounds>(double fraction)> interval;
};

// Only as far as the row supports it.
std::vector<CurvePoint> curve_of(const QuantileRow& row);
Html quantile_grid(const std::vector<QuantileRow>& rows, const std::vector<Quantile>& quantiles);
Html quantile_tiles(const QuantileRow& row, const std::vector<Quantile>& quantiles);

Html tile(const std::string& name, const std::string& value, const std::string& remark);
std::string duration_range(const Bounds& bounds);

// A latency for a chart's data: short, and null where a logarithmic axis has no place for it.
nlohmann::ordered_json drawn_ns(std::optional<double> ns);

}  // namespace microflow
