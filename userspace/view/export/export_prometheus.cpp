// Prometheus's text format, version 0.0.4.
#include <algorithm>
#include <cmath>
#include <set>

#include "base/prometheus_labels.h"
#include "base/text.h"
#include "view/export/export.h"

namespace microflow {
namespace {

// Writes one function's time series for one metric family.
class SeriesWriter {
 public:
  SeriesWriter(std::string& text, std::string family, const std::string& labels)
      : text_(text), family_(std::move(family)), labels_(labels) {}

  // A missing value is written as NaN.
  void add(std::string_view suffix, std::optional<double> value,
           const std::string& label = "") const {
    text_ += fmt::format("{}{}{{{}{}{}}} {}\n", family_, suffix, labels_, label.empty() ? "" : ",",
                         label, value ? fmt::format("{:.15g}", *value) : "NaN");
  }

 private:
  std::string& text_;
  std::string family_;
  const std::string& labels_;
};

struct MetricFamily {
  const char* name;
  const char* type;
  const char* help;
  void (*write)(const FunctionSummary&, const SeriesWriter&);
};

std::optional<double> in_seconds(std::optional<double> ns) {
  return ns ? std::optional(std::round(*ns * 10) / 1e10) : std::nullopt;
}

void write_sum_and_count(const Distribution& latency, const SeriesWriter& series) {
  series.add("_sum", in_seconds(estimated_total_ns(latency)));
  series.add("_count", std::round(latency.total_weight()));
}

void write_quantiles(const FunctionSummary& summary, const SeriesWriter& series) {
  for (const double fraction : {0.5, 0.9, 0.99, 0.999}) {
    series.add("", in_seconds(summary.latency.quantile(fraction)),
               fmt::format("quantile=\"{}\"", fraction));
  }
  write_sum_and_count(summary.latency, series);
}

// The bucket bounds are fixed, so that histograms from different hosts can be summed.
void write_buckets(const FunctionSummary& summary, const SeriesWriter& series) {
  const Distribution& latency = summary.latency;
  for (int64_t decade = 100; decade <= 1'000'000'000; decade *= 10) {
    for (const int64_t step : {1, 2, 5}) {
      const auto bound_ns = static_cast<double>(decade * step);
      if (bound_ns < latency.resolution()) continue;
      series.add("_bucket", std::round(latency.share_up_to(bound_ns) * latency.total_weight()),
                 fmt::format("le=\"{:g}\"", bound_ns / 1e9));
    }
  }
  series.add("_bucket", std::round(latency.total_weight()), "le=\"+Inf\"");
  write_sum_and_count(latency, series);
}

void write_outcomes(const FunctionSummary& summary, const SeriesWriter& series) {
  series.add("", summary.counts.completed, "outcome=\"completed\"");
  series.add("", summary.counts.abandoned, "outcome=\"abandoned\"");
  series.add("", summary.counts.unpaired, "outcome=\"unpaired\"");
}

void write_probed_ratio(const FunctionSummary& summary, const SeriesWriter& series) {
  series.add("", summary.probed_fraction());
}

void write_uncertainty(const FunctionSummary& summary, const SeriesWriter& series) {
  if (summary.floor_ns) series.add("", in_seconds(summary.latency.resolution()));
}

void write_slow_calls(const FunctionSummary& summary, const SeriesWriter& series) {
  if (summary.watch) series.add("", summary.watch->triggered);
}

void write_start(const FunctionSummary& summary, const SeriesWriter& series) {
  series.add("", std::floor(static_cast<double>(summary.run.started_unix_ns) / 1e9));
}

constexpr std::array kMetricFamilies = {
    MetricFamily{"microflow_latency_seconds", "summary",
                 "Latency less the probe floor. The sum and count estimate all calls.",
                 write_quantiles},
    MetricFamily{"microflow_call_duration_seconds", "histogram",
                 "Latency less the probe floor. The counts estimate all calls.", write_buckets},
    MetricFamily{"microflow_latency_uncertainty_seconds", "gauge",
                 "How far a latency may be off, either way.", write_uncertainty},
    MetricFamily{"microflow_probed_calls_total", "counter",
                 "Calls made while the function was probed.", write_outcomes},
    MetricFamily{"microflow_probed_ratio", "gauge", "The share of the time that it was probed.",
                 write_probed_ratio},
    MetricFamily{"microflow_slow_calls_total", "counter", "Probed calls that set off --tail.",
                 write_slow_calls},
    MetricFamily{"microflow_start_time_seconds", "gauge", "When the recording began.", write_start},
};

std::string prometheus_labels(const FunctionSummary& summary) {
  std::vector<std::string> labels = {prometheus_label("function", summary.function.name),
                                     prometheus_label("host", summary.run.host.name)};
  std::ranges::move(prometheus_user_labels(summary.run.shown_labels()), std::back_inserter(labels));
  return join(labels, ",");
}

}  // namespace

std::string export_prometheus(const ExportSource& source) {
  std::vector<std::string> labels;
  labels.reserve(source.functions.size());
  for (const FunctionSummary& summary : source.functions)
    labels.push_back(prometheus_labels(summary));
  const std::multiset<std::string> uses(labels.begin(), labels.end());
  for (size_t index = 0; index < labels.size(); ++index) {
    if (uses.count(labels[index]) > 1)
      labels[index] += fmt::format(",function_id=\"{}\"", source.functions[index].function.id);
  }
  std::string text;
  for (const MetricFamily& family : kMetricFamilies) {
    std::string series;
    for (size_t index = 0; index < labels.size(); ++index)
      family.write(source.functions[index], {series, family.name, labels[index]});
    if (series.empty()) continue;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n{3}", family.name, family.help,
                        family.type, series);
  }
  return text;
}

}  // namespace microflow
