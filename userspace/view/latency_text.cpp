#include "view/latency_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "view/table.h"

namespace microflow {
namespace {

constexpr size_t kMaxChartRows = 16;
constexpr int kBarWidth = 40;

// Round numbers that rise by about the same factor, from at most `low` to above `high`.
std::vector<double> scale_edges(double low, double high) {
  static const std::array<std::vector<double>, 5> kSeries = {{
      {1, 1.1, 1.25, 1.4, 1.6, 1.8, 2, 2.2, 2.5, 2.8, 3.2, 3.6, 4, 4.5, 5, 5.6, 6.3, 7, 8, 9},
      {1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8},
      {1, 1.5, 2, 3, 5, 7},
      {1, 2, 5},
      {1},
  }};
  std::vector<double> edges;
  for (const std::vector<double>& series : kSeries) {
    edges.clear();
    for (size_t i = 0; edges.empty() || edges.back() <= high; ++i) {
      const size_t decade = i / series.size();
      const double edge = std::round(series[i % series.size()] * std::pow(10.0, decade));
      if (edge <= low) edges.clear();
      if (edges.empty() || edge > edges.back()) edges.push_back(edge);
    }
    if (edges.size() <= kMaxChartRows) break;
  }
  return edges;
}

std::string bar(double fraction_of_longest) {
  static constexpr std::array kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<size_t>(std::ceil(fraction_of_longest * kBarWidth * 8));
  std::string text;
  for (size_t i = 0; i < eighths / 8; ++i) text += "█";
  return text + kEighths.at(eighths % 8);
}

}  // namespace

std::string percentile_table(const std::vector<LatencyRow>& rows,
                             const std::vector<Quantile>& quantiles) {
  Table table("l" + std::string(quantiles.size() + 2, 'r') + "l");
  std::vector<std::string> header = {"", "min"};
  for (const Quantile& quantile : quantiles) header.push_back(quantile.name);
  header.emplace_back("max");
  table.add_row(header);

  bool any_unresolved = false;
  std::map<double, std::string> needs;
  for (const auto& [label, latency, basis] : rows) {
    const Distribution& data = *latency;
    const auto cell = [&](std::optional<double> value) -> std::string {
      if (value) return format_duration(*value);
      if (data.count() == 0) return "-";
      any_unresolved = true;
      return "<" + format_duration(data.resolution());
    };
    std::vector<std::string> cells = {label, cell(data.min())};
    for (const auto& [name, fraction] : quantiles) {
      const bool supported = data.has_samples_for(fraction);
      cells.push_back(supported ? cell(data.quantile(fraction)) : "-");
      if (!supported && data.count() > 0) {
        needs[fraction] = fmt::format("{} takes {}", name, format_count(samples_needed(fraction)));
      }
    }
    cells.insert(cells.end(), {cell(data.max()), basis});
    table.add_row(cells);
  }

  std::string text = table.render();
  if (any_unresolved) text += paragraph("<  too short to tell from the cost of measuring it");
  if (!needs.empty()) {
    std::vector<std::string> parts;
    parts.reserve(needs.size());
    for (const auto& [fraction, need] : needs) parts.push_back(need);
    text += paragraph("-  too few calls: " + join(parts, ", "));
  }
  return text;
}

std::string histogram_chart(const Distribution& latency) {
  const auto max = latency.max();
  if (!max) return "";
  // A few extreme calls must not squeeze all the others into one bar.
  const double low = std::max({1.0, latency.resolution(), latency.unchecked_quantile(0.0001)});
  const std::vector<double> edges =
      scale_edges(low, std::max(low, latency.unchecked_quantile(0.999)));
  std::vector<double> weights(edges.size() + 1);
  for (const auto& [value, weight] : latency.weights()) {
    weights[std::ranges::upper_bound(edges, value) - edges.begin()] += weight;
  }
  const double heaviest = std::ranges::max(weights);
  Table table("rlrrl");
  for (size_t i = 0; i < weights.size(); ++i) {
    const bool is_open_ended = i == 0 || i == edges.size();
    if (is_open_ended && weights[i] == 0) continue;
    table.add_row({i == 0 ? "" : format_duration(edges[i - 1]),
                   i == 0              ? "under " + format_duration(edges[i])
                   : i == edges.size() ? "and over"
                                       : "to " + format_duration(edges[i]),
                   format_count(std::llround(weights[i])),
                   weights[i] > 0 ? format_percentage(weights[i] / latency.total_weight()) : "",
                   bar(weights[i] / heaviest)});
  }
  return table.render();
}

}  // namespace microflow
