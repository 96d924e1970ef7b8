#include "view/html/html_heat_map.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "recording/run_details.h"
#include "stats/latencies.h"
#include "view/html/html_curves.h"
#include "view/html/html_page.h"
#include "view/json_document.h"

namespace microflow {
namespace {

constexpr size_t kMostHeatColumns = 100;
constexpr size_t kHeatRows = 36;
// The axis spans at least this ratio. Each row then covers several histogram buckets, which avoids
// stripes.
constexpr double kLeastHeatRange = 4;

// Returns the rows' boundaries, which rise by a constant factor. If some calls are too short to
// measure, row 0 holds them.
std::vector<double> heat_edges(const Distribution& latency) {
  const double low = std::max(latency.min().value_or(latency.resolution()), 1.0);
  const double high = std::max(*latency.max(), kLeastHeatRange * low) * 1.001;
  const double step = std::pow(high / low, 1.0 / kHeatRows);
  std::vector<double> edges;
  if (!latency.min()) edges.push_back(low / step / step);
  for (size_t row = 0; row <= kHeatRows; ++row) edges.push_back(low * std::pow(step, row));
  return edges;
}

struct HeatColumn {
  double start_ns = 0;
  double end_ns = 0;
  bool was_probed = false;
  std::vector<Batch> intervals;
};

// Merges neighbouring intervals until a column is wide enough. A long period without probes gets
// its own column.
std::vector<HeatColumn> heat_columns(Recording& recording, const FunctionSummary& summary) {
  const double least_ns = summary.times.duration_ns / kMostHeatColumns;
  std::vector<HeatColumn> columns;
  const auto skip_to = [&](double ns) {
    const double end_ns = columns.empty() ? 0 : columns.back().end_ns;
    if (ns - end_ns > least_ns) columns.push_back({end_ns, ns});
  };
  for_each_interval(recording, summary, [&](const IntervalLatency& interval) {
    const auto start_ns = static_cast<double>(interval.start_ns);
    skip_to(start_ns);
    if (columns.empty() || !columns.back().was_probed ||
        columns.back().end_ns - columns.back().start_ns >= least_ns)
      columns.push_back({start_ns, start_ns, true});
    HeatColumn& column = columns.back();
    column.end_ns = std::max(column.end_ns, start_ns + static_cast<double>(interval.duration_ns));
    column.intervals.emplace_back().add(interval.latency);
  });
  skip_to(summary.times.duration_ns);
  return columns;
}

Json heat_column_json(HeatColumn column, const std::vector<double>& edges, double resolution_ns) {
  Distribution latency = Latencies::of_intervals(std::move(column.intervals)).distribution();
  latency.set_resolution(resolution_ns);
  std::map<size_t, double> weights;
  for (const auto& [ns, weight] : latency.weights())
    weights[std::upper_bound(edges.begin() + 1, edges.end() - 1, ns) - edges.begin() - 1] += weight;
  Json cells = Json::array();
  for (const auto& [row, weight] : weights)
    cells.push_back({{"row", row}, {"share", weight / latency.total_weight()}});
  return {{"from", column.start_ns / kSecond},
          {"to", column.end_ns / kSecond},
          {"probed", column.was_probed},
          {"calls", latency.count()},
          {"p50", drawn_ns(latency.quantile(0.5))},
          {"p99", drawn_ns(latency.quantile(0.99))},
          {"cells", cells}};
}

}  // namespace

Html heat_map_card(Recording& recording, const FunctionSummary& summary) {
  const char* title = "Latency over time";
  if (!summary.latency.max()) return unavailable_card(title, "every call is too short to measure");
  std::vector<HeatColumn> columns = heat_columns(recording, summary);
  if (columns.size() < 2 || columns.back().end_ns <= columns.front().start_ns)
    return unavailable_card(title, "the recording is too short");
  const std::vector<double> edges = heat_edges(summary.latency);
  Json data = {{"edges", edges}, {"has_floor_row", !summary.latency.min()}};
  for (HeatColumn& column : columns)
    data["columns"].push_back(
        heat_column_json(std::move(column), edges, summary.latency.resolution()));
  std::string caption = "A cell's shade is its share of the calls in its column.";
  if (!summary.latency.min()) caption += " Those under the dotted line are too short to measure.";
  return chart_card(title, "heat", data, caption);
}

}  // namespace microflow
