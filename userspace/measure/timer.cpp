#include "replay/timer.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/clock.h"
#include "replay/conditioner.h"
#include "stats/distribution.h"

namespace microflow {

TickRate::TickRate() : start_(read_both()) {}

// The tightest of a few tries, in case one is interrupted.
TickRate::Reading TickRate::read_both() {
  Reading best{};
  uint64_t best_width = std::numeric_limits<uint64_t>::max();
  for (int attempt = 0; attempt < 5; ++attempt) {
    const uint64_t before = __builtin_ia32_rdtsc();
    const int64_t ns = clock_ns(CLOCK_MONOTONIC_RAW);
    const uint64_t width = __builtin_ia32_rdtsc() - before;
    if (width < best_width) best = {ns, before + width / 2};
    best_width = std::min(best_width, width);
  }
  return best;
}

double TickRate::ns_per_tick() const {
  sleep_ns(start_.ns + 10 * kMillisecond - clock_ns(CLOCK_MONOTONIC_RAW));
  const Reading end = read_both();
  return static_cast<double>(end.ns - start_.ns) / static_cast<double>(end.ticks - start_.ticks);
}

namespace {

// AMD's counters advance by about 10 ns at a time.
double counter_step(std::vector<double> ticks) {
  std::ranges::sort(ticks);
  ticks.erase(std::unique(ticks.begin(), ticks.end()), ticks.end());
  double step = 0;
  for (size_t index = 1; index < ticks.size(); ++index) {
    // A step need not be a whole number of ticks, but three in a row mean a fine counter.
    const double gap = ticks[index] - ticks[index - 1];
    if (index > 1 && ticks[index] - ticks[index - 2] <= 4) return 1;
    if (gap > 2 && (step == 0 || gap < step)) step = gap;
  }
  return std::clamp(step, 1.0, 40.0);
}

}  // namespace

Clock::Clock(const TickRate& rate, const std::vector<double>& timer_ticks,
             const std::vector<double>& chain_ticks)
    : ns_per_tick(rate.ns_per_tick()),
      timer(estimate_timer_cost(timer_ticks)),
      ticks_per_cycle((median(chain_ticks) - timer.ticks) / kCycleChainLength) {
  std::vector<double> all = timer_ticks;
  all.insert(all.end(), chain_ticks.begin(), chain_ticks.end());
  timer.uncertainty_ticks = std::max(timer.uncertainty_ticks, 0.75 * counter_step(all));
}

// A trimmed mean, not a median: some counters advance in steps of twenty ticks or more.
TimerCost estimate_timer_cost(std::vector<double> ticks) {
  std::ranges::sort(ticks);
  const auto tenth = std::ssize(ticks) / 10;
  const auto first = ticks.begin() + tenth;
  const auto last = ticks.end() - tenth;
  return {std::accumulate(first, last, 0.0) / static_cast<double>(last - first),
          std::max(1.0, (*(last - 1) - *first) / 2)};
}

}  // namespace microflow
