#include "record/plan/trigger.h"

#include <cctype>

#include "base/error.h"
#include "base/units.h"
#include "stats/distribution.h"

namespace microflow {

Trigger parse_trigger(const std::string& text) {
  if (text.starts_with('p')) {
    const std::vector<Quantile> quantiles = parse_quantiles(text);
    if (quantiles.size() != 1) fail("'{}' is more than one quantile", text);
    return {text, 0, quantiles.front().fraction};
  }
  // Elsewhere a bare number is seconds, which nobody means here.
  if (!text.empty() && std::isdigit(static_cast<unsigned char>(text.back())) != 0)
    fail("'{}' needs a unit, as in 500us, or a 'p', as in p99.9", text);
  return {text, parse_duration_ns(text), std::nullopt};
}

void MovingQuantile::add(Histogram interval) {
  constexpr double kCallsAbove = 50;
  constexpr size_t kLeastIntervals = 4;
  constexpr size_t kMostIntervals = 1024;
  if (interval.count() == 0) return;
  count_ += interval.count();
  intervals_.push_back(std::move(interval));
  while (
      intervals_.size() > kMostIntervals ||
      (intervals_.size() > kLeastIntervals &&
       static_cast<double>(count_ - intervals_.front().count()) * (1 - fraction_) >= kCallsAbove)) {
    count_ -= intervals_.front().count();
    intervals_.pop_front();
  }
}

std::optional<uint64_t> MovingQuantile::threshold_ns() const {
  if (count_ < samples_needed(fraction_)) return std::nullopt;
  Distribution latency;
  for (const Histogram& interval : intervals_) latency.add(interval, 0);
  const auto ns = static_cast<uint64_t>(latency.unchecked_quantile(fraction_));
  return Histogram::highest_in(Histogram::bucket_of(ns)) + 1;
}

PtMode parse_pt_mode(std::string_view text) {
  if (text == "auto") return PtMode::kAuto;
  if (text == "on") return PtMode::kOn;
  if (text != "off") fail("'{}' is not one of auto, on and off", text);
  return PtMode::kOff;
}

}  // namespace microflow
