// Time series, in Prometheus's text format.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "watch/options.h"

namespace microflow {

struct Metric {
  enum class Type : uint8_t { kCounter, kGauge, kHistogram };

  const char* name;
  Type type;
  const char* help;
};

// "100ns..10s"
BucketRange parse_bucket_range(std::string_view text);

// A series is known by its metric and by its labels as text, without the braces.
//
// Every histogram has the same bounds, so that they can be summed over hosts. There are 48 to a
// decade, so a quantile that is read from them is within 5% however the calls lie in a bucket.
class MetricStore {
 public:
  MetricStore(std::span<const Metric> metrics, BucketRange range);

  double& value(const Metric& metric, const std::string& labels);
  // Adds `weight` calls. With none, this only makes the series exist.
  void observe(const Metric& metric, const std::string& labels, double seconds, double weight);
  const std::map<std::string, double>& series_of(const Metric& metric) {
    return values_[metric.name];
  }
  void erase_if(const std::function<bool(const std::string& labels)>& is_unwanted);

  std::string text() const;
  // Takes over the series in an earlier text(). Lines that it does not understand are skipped.
  void load(std::string_view text);

 private:
  struct Buckets {
    std::vector<double> weights;  // not cumulative; the last has no upper bound
    double sum = 0;
  };

  Buckets& buckets(std::string_view name, const std::string& labels);
  std::string histogram_text(const char* name, const std::string& labels,
                             const Buckets& each) const;

  std::span<const Metric> metrics_;
  std::vector<double> bounds_;  // in seconds
  std::map<std::string, std::map<std::string, double>> values_;
  std::map<std::string, std::map<std::string, Buckets>> histograms_;
};

}  // namespace microflow
