#include "view/html_heat_map.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "recording/timeline.h"
#include "view/html_curves.h"
#include "view/html_page.h"
#include "view/json_document.h"

namespace microflow {
namespace {

constexpr size_t kMostHeatColumns = 100;
constexpr size_t kHeatRows = 36;
// With this range, rows are several buckets high, so that the buckets leave no stripes.
constexpr double kLeastHeatRange = 4;

// Rising by a constant factor. Where some calls are too short to measure, row 0 is theirs.
std::vector<double> heat_edges(const Distribution& latency) {
  const double low = std::max(latency.min().value_or(latency.resolution()), 1.0);
  const double high = std::max(*latency.max(), kLeastHeatRange * low) * 1.001;
  const double step = std::pow(high / low, 1.0 / kHeatRows);
  std::vector<double> edges;
  if (!latency.min()) edges.push_back(low / step / step);
  for (size_t row = 0; row <= kHeatRows; ++row) edges.push_back(low * std::pow(step, row));
  return edges;
}

Json heat_column(const TimeSlice& slice, const std::vector<double>& edges) {
  std::map<size_t, double> weights;
  for (const auto& [ns, weight] : slice.latency.weights())
    weights[std::upper_bound(edges.begin() + 1, edges.end() - 1, ns) - edges.begin() - 1] += weight;
  Json cells = Json::array();
  for (const auto& [row, weight] : weights)
    cells.push_back({{"row", row}, {"share", weight / slice.latency.total_weight()}});
  return {{"from", slice.start_ns / kSecond},
          {"to", slice.end_ns / kSecond},
          {"probed", slice.was_probed || slice.latency.count() > 0},
          {"calls", slice.latency.count()},
          {"p50", drawn_ns(slice.latency.quantile(0.5))},
          {"p99", drawn_ns(slice.latency.quantile(0.99))},
          {"cells", cells}};
}

}  // namespace

Html heat_map_card(Recording& recording, const FunctionSummary& summary) {
  const char* title = "Latency over time";
  if (!summary.latency.max()) return unavailable_card(title, "every call is too short to measure");
  std::vector<TimeSlice> slices = read_timeline(recording, summary.function, kMostHeatColumns);
  if (std::ranges::all_of(slices, [](const auto& slice) { return slice.latency.count() == 0; }) ||
      slices.size() < 2) {
    return unavailable_card(title, "the recording is too short");
  }
  const std::vector<double> edges = heat_edges(summary.latency);
  Json data = {{"edges", edges}, {"has_floor_row", !summary.latency.min()}};
  for (TimeSlice& slice : slices) {
    slice.latency.set_resolution(summary.latency.resolution());
    data["columns"].push_back(heat_column(slice, edges));
  }
  std::string caption = "A cell's shade is its share of the calls in its column.";
  if (!summary.latency.min()) caption += " Those under the dotted line are too short to measure.";
  return chart_card(title, "heat", data, caption);
}

}  // namespace microflow
