// Shows latency distributions on a page, as charts, tables and tiles of quantiles.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "stats/comparison.h"
#include "view/html/html_markup.h"

namespace microflow {

struct LineStyle {
  const char* hue = "blue";  // a colour's name in assets/page.css
  const char* dashes = "";
};

// Returns the style for a chart's line number `index`. The first 28 styles are all different.
LineStyle line_style(size_t index);

struct PageCurve {
  std::string name;
  LineStyle style;
  std::vector<CurvePoint> points;
};

// Returns the ECDF chart beside the log-percentile chart. `bands` is a caption that explains the
// shaded bands.
Html curve_cards(const std::vector<PageCurve>& curves, const std::string& bands);

struct QuantileRow {
  Html label;
  std::string basis;
  const Distribution* latency = nullptr;
  // Returns the 95% interval of a quantile. It is called only for quantiles that `latency` has
  // enough samples for.
  std::function<std::optional<Bounds>(double fraction)> interval;
};

// Returns the points of the quantile curve for which the row has enough samples.
std::vector<CurvePoint> curve_of(const QuantileRow& row);
Html quantile_grid(const std::vector<QuantileRow>& rows, const std::vector<Quantile>& quantiles);
Html quantile_tiles(const QuantileRow& row, const std::vector<Quantile>& quantiles);

Html tile(const std::string& name, const std::string& value, const std::string& remark);
std::string duration_range(const Bounds& bounds);

// Rounds a latency for a chart's data. Returns null if a logarithmic axis cannot show it.
nlohmann::ordered_json drawn_ns(std::optional<double> ns);

}  // namespace microflow
