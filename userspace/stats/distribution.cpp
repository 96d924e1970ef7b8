#include "stats/distribution.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace microflow {

std::vector<Quantile> parse_quantiles(std::string_view text) {
  std::vector<Quantile> quantiles;
  for (const std::string_view field : split(text, ',')) {
    const std::string_view item = trim(field);
    const std::string_view digits = item.substr(item.starts_with('p') ? 1 : item.size());
    const char* last = digits.data() + digits.size();
    double percent = 0;
    const auto [end, error] = std::from_chars(digits.data(), last, percent);
    if (error != std::errc() || end != last || !(percent >= 1e-9 && percent <= 100 - 1e-9)) {
      fail("'{}' is not a quantile between p0 and p100, such as p99.9", item);
    }
    quantiles.push_back({fmt::format("p{}", percent), percent / 100});
  }
  std::ranges::sort(quantiles, {}, &Quantile::fraction);
  const auto same = [](const Quantile& a, const Quantile& b) { return a.fraction == b.fraction; };
  quantiles.erase(std::unique(quantiles.begin(), quantiles.end(), same), quantiles.end());
  return quantiles;
}

std::vector<Quantile> default_quantiles() { return parse_quantiles("p50,p90,p99,p99.9"); }

uint64_t samples_needed(double fraction) {
  return static_cast<uint64_t>(
      std::ceil(std::log(0.05) / std::log(std::max(fraction, 1 - fraction))));
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::optional<std::pair<double, double>> interval_of_mean(const std::vector<double>& values) {
  static constexpr std::array kCritical = {12.706, 4.303, 3.182, 2.776, 2.571,
                                           2.447,  2.365, 2.306, 2.262};
  if (values.size() < 2) return std::nullopt;
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  // Beyond the table, approximate Student's t. The interval comes out slightly too wide.
  const double critical = values.size() - 2 < kCritical.size() ? kCritical.at(values.size() - 2)
                                                               : 1.96 + 2.7 / (count - 1);
  const double reach = critical * std::sqrt(squares / (count - 1) / count);
  return std::pair(mean - reach, mean + reach);
}

Distribution::Distribution(std::map<double, double> weights, uint64_t count, double effective_count)
    : weights_(std::move(weights)) {
  if (weights_.empty()) return;
  extend(weights_.begin()->first, weights_.rbegin()->first, count);
  for (const auto& [value, weight] : weights_) total_weight_ += weight;
  squared_weights_ = total_weight_ * total_weight_ / effective_count;
}

void Distribution::extend(double min, double max, uint64_t count) {
  min_ = count_ == 0 ? min : std::min(min_, min);
  max_ = count_ == 0 ? max : std::max(max_, max);
  count_ += count;
}

void Distribution::add(double value, double weight) {
  extend(value, value, 1);
  weights_[value] += weight;
  total_weight_ += weight;
  squared_weights_ += weight * weight;
}

void Distribution::add(const Histogram& histogram, double offset, double weight) {
  if (histogram.count() == 0) return;
  extend(static_cast<double>(histogram.min()) - offset,
         static_cast<double>(histogram.max()) - offset, histogram.count());
  for (const auto& [bucket, count] : histogram.buckets()) {
    // Round to whole nanoseconds, so that many histograms with different offsets still share map
    // entries.
    weights_[std::round(histogram.value_of(bucket) - offset)] +=
        weight * static_cast<double>(count);
  }
  total_weight_ += weight * static_cast<double>(histogram.count());
  squared_weights_ += weight * weight * static_cast<double>(histogram.count());
}

void Distribution::add(const Distribution& other) {
  if (other.count_ == 0) return;
  extend(other.min_, other.max_, other.count_);
  for (const auto& [value, weight] : other.weights_) weights_[value] += weight;
  total_weight_ += other.total_weight_;
  squared_weights_ += other.squared_weights_;
  resolution_ = std::max(resolution_, other.resolution_);
}

double Distribution::effective_count() const {
  return count_ == 0 ? 0 : total_weight_ * total_weight_ / squared_weights_ / repetitions_;
}

bool Distribution::has_samples_for(double fraction) const {
  return std::round(effective_count()) >= static_cast<double>(samples_needed(fraction));
}

bool Distribution::is_too_uneven_for(double fraction) const {
  return !has_samples_for(fraction) && count_ / repetitions_ >= samples_needed(fraction);
}

std::optional<double> Distribution::quantile(double fraction) const {
  if (!has_samples_for(fraction)) return std::nullopt;
  return resolved(unchecked_quantile(fraction));
}

double Distribution::unchecked_quantile(double fraction) const {
  // The slack keeps 0.9 * 10 from asking for a little more than nine samples.
  const double wanted = fraction * total_weight_ * (1 - 1e-12);
  double seen = 0;
  for (const auto& [value, weight] : weights_) {
    seen += weight;
    if (seen >= wanted) return std::clamp(value, min_, max_);
  }
  return max_;
}

// Each of the part's values takes its weight from the nearest values that have any left.
Distribution Distribution::without(const Distribution& part) const {
  constexpr double kRoundingError = 1e-9;
  std::map<double, double> rest = weights_;
  for (auto [value, weight] : part.weights()) {
    while (weight > kRoundingError * total_weight_ && !rest.empty()) {
      auto nearest = rest.lower_bound(value);
      if (nearest == rest.end() ||
          (nearest != rest.begin() && value - std::prev(nearest)->first < nearest->first - value))
        --nearest;
      const double taken = std::min(weight, nearest->second);
      weight -= taken;
      if ((nearest->second -= taken) <= kRoundingError * total_weight_) rest.erase(nearest);
    }
  }
  if (rest.empty() || part.count() >= count_) return {};
  Distribution result(std::move(rest), count_ - part.count(),
                      effective_count() * (1 - part.total_weight() / total_weight_));
  result.set_resolution(resolution_);
  return result;
}

double Distribution::share_up_to(double value) const {
  double seen = 0;
  for (auto each = weights_.begin(); each != weights_.end() && each->first <= value; ++each)
    seen += each->second;
  return count_ == 0 ? 0 : seen / total_weight_;
}

std::optional<double> Distribution::resolved(double value) const {
  if (count_ == 0 || value < resolution_) return std::nullopt;
  return value;
}

}  // namespace microflow
