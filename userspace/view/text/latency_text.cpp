#include "view/text/latency_text.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "view/diff_output.h"
#include "view/table.h"

namespace microflow {
namespace {

constexpr size_t kMaxChartRows = 16;

// Returns round numbers that rise by a roughly constant factor, from at most `low` to above `high`.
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

// The columns that are left for a chart beside labels of that width.
size_t chart_width(size_t labels, size_t most) {
  return std::min(terminal_width(STDOUT_FILENO).value_or(labels + most) - labels, most);
}

std::string bar(double fraction_of_longest) {
  static constexpr std::array kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<size_t>(
      std::ceil(fraction_of_longest * 8 * static_cast<double>(chart_width(34, 40))));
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
  std::optional<double> fewest_uneven_calls;
  for (const auto& [label, latency, basis] : rows) {
    const Distribution& data = *latency;
    const auto cell = [&](std::optional<double> value) -> std::string {
      if (value) return format_duration(*value);
      if (data.count() == 0) return "-";
      any_unresolved = true;
      return format_unresolved(data.resolution());
    };
    std::vector<std::string> cells = {label, cell(data.min())};
    for (const auto& [name, fraction] : quantiles) {
      const bool supported = data.has_samples_for(fraction);
      cells.push_back(supported ? cell(data.quantile(fraction)) : "-");
      if (!supported && data.count() > 0) {
        needs[fraction] = fmt::format("{} takes {}", name, format_count(samples_needed(fraction)));
      }
      if (data.is_too_uneven_for(fraction)) {
        fewest_uneven_calls =
            std::min(data.effective_count(), fewest_uneven_calls.value_or(INFINITY));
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
    std::string note = "-  too few calls: " + join(parts, ", ");
    if (fewest_uneven_calls) {
      note += fmt::format(". These were sampled unevenly, so they count as {}",
                          format_count(std::llround(*fewest_uneven_calls)));
    }
    text += paragraph(note);
  }
  return text;
}

std::string ecdf_chart(const std::vector<LatencyRow>& all) {
  const size_t width = chart_width(14, 72);
  constexpr std::array kHeights = {0.99, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.01};
  std::vector<LatencyRow> curves = all;
  std::erase_if(curves, [](const LatencyRow& curve) { return !curve.latency->quantile(0.5); });
  double low = std::numeric_limits<double>::max();
  double high = 0;
  for (const LatencyRow& curve : curves) {
    for (const double height : kHeights) {
      const auto ns = curve.latency->quantile(height);
      low = std::min(low, std::max(ns.value_or(low), 1.0));
      high = std::max(high, ns.value_or(0));
    }
  }
  if (curves.size() < 2) return "";
  high = std::max(high, 1.5 * low);
  const auto column_of = [&](double ns) {
    return static_cast<size_t>(std::log(std::max(ns, low) / low) / std::log(high / low) *
                               static_cast<double>(width - 1));
  };
  std::string text;
  for (const double height : kHeights) {
    std::string line(width, ' ');
    for (const LatencyRow& curve : curves) {
      const auto ns = curve.latency->quantile(height);
      if (ns) line[column_of(*ns)] = line[column_of(*ns)] == ' ' ? curve.label.front() : '*';
    }
    text += fmt::format("  {:3.0f}% │{}\n", 100 * height,
                        line.substr(0, line.find_last_not_of(' ') + 1));
  }
  std::string axis;
  std::string labels;
  for (const double edge : scale_edges(low, high)) {
    if (edge < low || edge > high ||
        (!labels.empty() && column_of(edge) < display_width(labels) + 2))
      continue;
    while (display_width(axis) < column_of(edge)) axis += "─";
    axis += "┬";
    labels += std::string(column_of(edge) - display_width(labels), ' ') + format_duration(edge);
  }
  while (display_width(axis) < width) axis += "─";
  std::string legend;
  for (const LatencyRow& curve : curves)
    legend += fmt::format("{} {}   ", curve.label.front(), curve.label);
  return text +
         fmt::format("       └{}\n        {}\n        {}* several\n\n", axis, labels, legend);
}

std::vector<HistogramBin> histogram_bins(const Distribution& latency) {
  if (!latency.max()) return {};
  // A few extreme calls must not squeeze all the others into one bar.
  const double low = std::max({1.0, latency.resolution(), latency.unchecked_quantile(0.0001)});
  const std::vector<double> edges =
      scale_edges(low, std::max(low, latency.unchecked_quantile(0.999)));
  std::vector<double> weights(edges.size() + 1);
  for (const auto& [value, weight] : latency.weights()) {
    weights[std::ranges::upper_bound(edges, value) - edges.begin()] += weight;
  }
  std::vector<HistogramBin> bins;
  for (size_t i = 0; i < weights.size(); ++i) {
    HistogramBin bin{.share = weights[i] / latency.total_weight()};
    if (i > 0) bin.from_ns = edges[i - 1];
    if (i < edges.size()) bin.to_ns = edges[i];
    if (bin.share > 0 || (bin.from_ns && bin.to_ns)) bins.push_back(bin);
  }
  return bins;
}

std::string histogram_chart(const Distribution& latency) {
  const std::vector<HistogramBin> bins = histogram_bins(latency);
  if (bins.empty()) return "";
  const double heaviest = std::ranges::max(bins, {}, &HistogramBin::share).share;
  Table table("rlrl");
  for (const auto& [from_ns, to_ns, share] : bins) {
    table.add_row({from_ns ? format_duration(*from_ns) : "",
                   to_ns ? (from_ns ? "to " : "under ") + format_duration(*to_ns) : "and over",
                   share > 0 ? format_percentage(share) : "", bar(share / heaviest)});
  }
  return table.render();
}

}  // namespace microflow
