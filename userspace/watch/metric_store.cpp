#include "watch/metric_store.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {
namespace {

constexpr double kBucketsPerDecade = 48;

// It takes "+Inf" too. Nothing for a negative number, or for anything but a number.
std::optional<double> parse_sample(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !(number >= 0))
    return std::nullopt;
  return number;
}

}  // namespace

BucketRange parse_bucket_range(std::string_view text) {
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) fail("'{}' is not a range such as 1us..100ms", text);
  const BucketRange range{parse_duration_ns(text.substr(0, dots)),
                          parse_duration_ns(text.substr(dots + 2))};
  if (range.least_ns >= range.most_ns)
    fail("'{}' does not go from a short time to a longer one", text);
  return range;
}

MetricStore::MetricStore(std::span<const Metric> metrics, BucketRange range) : metrics_(metrics) {
  const auto step_of = [](int64_t ns) {
    return kBucketsPerDecade * (std::log10(static_cast<double>(ns)) - 9);
  };
  constexpr double kSlack = 1e-6;
  const auto last = std::lround(std::ceil(step_of(range.most_ns) - kSlack));
  for (auto step = std::lround(std::floor(step_of(range.least_ns) + kSlack)); step <= last;
       ++step) {
    const double bound = std::pow(10, static_cast<double>(step) / kBucketsPerDecade);
    bounds_.push_back(parse_sample(fmt::format("{:.4g}", bound)).value());
  }
}

double& MetricStore::value(const Metric& metric, const std::string& labels) {
  return values_[metric.name][labels];
}

MetricStore::Buckets& MetricStore::buckets(std::string_view name, const std::string& labels) {
  Buckets& each = histograms_[std::string(name)][labels];
  each.weights.resize(bounds_.size() + 1);
  return each;
}

void MetricStore::observe(const Metric& metric, const std::string& labels, double seconds,
                          double weight) {
  Buckets& each = buckets(metric.name, labels);
  each.weights[std::ranges::lower_bound(bounds_, seconds) - bounds_.begin()] += weight;
  each.sum += std::max(seconds, 0.0) * weight;
}

void MetricStore::erase_if(const std::function<bool(const std::string&)>& is_unwanted) {
  const auto has_unwanted_labels = [&](const auto& series) { return is_unwanted(series.first); };
  for (auto& [name, series] : values_) std::erase_if(series, has_unwanted_labels);
  for (auto& [name, series] : histograms_) std::erase_if(series, has_unwanted_labels);
}

// node-exporter keeps only whole numbers of calls.
std::string MetricStore::histogram_text(const char* name, const std::string& labels,
                                        const Buckets& each) const {
  std::string text;
  double count = 0;
  for (size_t index = 0; index < each.weights.size(); ++index) {
    count += each.weights[index];
    text += fmt::format("{}_bucket{{{},le=\"{}\"}} {:.0f}\n", name, labels,
                        index < bounds_.size() ? fmt::format("{}", bounds_[index]) : "+Inf", count);
  }
  return text + fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3:.0f}\n", name, labels,
                            each.sum, count);
}

std::string MetricStore::text() const {
  static constexpr std::array kTypeNames = {"counter", "gauge", "histogram"};
  std::string text;
  for (const Metric& metric : metrics_) {
    std::string lines;
    if (const auto series = values_.find(metric.name); series != values_.end()) {
      for (const auto& [labels, number] : series->second)
        lines += fmt::format("{}{{{}}} {}\n", metric.name, labels, number);
    }
    if (const auto series = histograms_.find(metric.name); series != histograms_.end()) {
      for (const auto& [labels, each] : series->second)
        lines += histogram_text(metric.name, labels, each);
    }
    if (lines.empty()) continue;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n{3}", metric.name, metric.help,
                        kTypeNames.at(static_cast<size_t>(metric.type)), lines);
  }
  return text;
}

void MetricStore::load(std::string_view text) {
  constexpr std::string_view kBoundLabel = ",le=\"";
  std::map<const Buckets*, double> counted;
  for (const std::string_view line : split(text, '\n')) {
    const size_t open = line.find('{');
    const size_t close = line.rfind("\"} ");
    if (close == std::string_view::npos || open > close) continue;
    const std::string_view name = line.substr(0, open);
    const std::string labels(line.substr(open + 1, close - open));
    const std::optional<double> number = parse_sample(line.substr(close + 3));
    if (!number || std::isinf(*number)) continue;
    for (const Metric& metric : metrics_) {
      if (!name.starts_with(metric.name)) continue;
      const std::string_view suffix = name.substr(std::string_view(metric.name).size());
      if (metric.type != Metric::Type::kHistogram) {
        if (suffix.empty()) value(metric, labels) = *number;
        continue;
      }
      if (suffix == "_sum") buckets(metric.name, labels).sum = *number;
      const size_t at = labels.rfind(kBoundLabel);
      if (suffix != "_bucket" || at == std::string::npos) continue;
      const size_t start = at + kBoundLabel.size();
      const auto bound =
          parse_sample(std::string_view(labels).substr(start, labels.size() - start - 1));
      if (!bound) continue;
      // The earlier text may have had another range of buckets.
      Buckets& each = buckets(metric.name, labels.substr(0, at));
      const double added = std::max(0.0, *number - counted[&each]);
      each.weights[std::ranges::lower_bound(bounds_, *bound) - bounds_.begin()] += added;
      counted[&each] += added;
    }
  }
}

}  // namespace microflow
