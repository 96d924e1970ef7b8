// Tells timings that had the core to themselves from those that shared it with its other hardware
// thread. A busy sibling halves the core's queues even while it is stalled, so most code takes up
// to twice as long. On a busy host the core is free for only a few milliseconds at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/clock.h"

namespace microflow {

class OwnCore {
 public:
  OwnCore() = default;
  // `patience_ns` is the most time to spend on waiting and on measurements that are thrown away.
  explicit OwnCore(int64_t patience_ns) : patience_ns_(patience_ns) {}

  // Learns the core's full width from readings of runner/core_width.h, given in the order in which
  // they were taken.
  void learn(std::span<const double> widths);
  // For a width that is known from before, and may not show while the other thread stays busy.
  void expect_width(double width) { full_width_ = std::max(full_width_, width); }
  double full_width() const { return full_width_; }
  bool is_full(double width) const;
  double shared_share(std::span<const double> widths) const;

  // Returns when the core is free, or patience has run out.
  void wait();
  void add_patience(int64_t ns) { patience_ns_ = std::max<int64_t>(patience_ns_, 0) + ns; }
  bool has_patience() const { return patience_ns_ > 0; }

  // Charges `work` to the patience. It is for work that is needed only because the core was shared,
  // and `work` may itself call wait().
  template <typename Work>
  void spend_on(Work work) {
    const int64_t deadline_ns = monotonic_ns() + patience_ns_;
    work();
    patience_ns_ = deadline_ns - monotonic_ns();
  }

  // Repeats `measure`, which should be brief, until the core was free both before and after it.
  template <typename Measure>
  auto undisturbed(Measure measure) {
    wait();
    auto result = measure();
    while (has_patience() && !is_free()) {
      spend_on([&] {
        wait();
        result = measure();
      });
    }
    return result;
  }

  // Keeps the core busy for a moment. After lighter work, Zen 3 runs loads and stores up to 60%
  // slower for some milliseconds.
  void bring_up_to_speed();

 private:
  bool is_free();

  int64_t patience_ns_ = 0;
  double full_width_ = 4;  // no core has less
};

}  // namespace microflow
