// Which calls count as slow, and whether they are traced.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "stats/histogram.h"

namespace microflow {

struct Trigger {
  std::string text;  // as given
  int64_t fixed_ns = 0;
  std::optional<double> quantile;  // in place of a fixed time
};

// "500us" or "p99.9".
Trigger parse_trigger(const std::string& text);

enum class PtMode : uint8_t { kAuto, kOn, kOff };

PtMode parse_pt_mode(std::string_view text);

// A quantile of the latest calls, which is as recent as their number allows.
class MovingQuantile {
 public:
  explicit MovingQuantile(double fraction) : fraction_(fraction) {}

  void add(Histogram interval);
  // The least latency that is above the quantile. Nothing until there have been enough calls.
  std::optional<uint64_t> threshold_ns() const;

 private:
  double fraction_;
  std::deque<Histogram> intervals_;
  uint64_t count_ = 0;
};

}  // namespace microflow
