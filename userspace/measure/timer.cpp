#include "measure/timer.h"

#include <algorithm>
#include <numeric>

#include "measure/conditioner.h"
#include "stats/distribution.h"

namespace microflow {

namespace {

// Estimates how many ticks the time-stamp counter advances at once. AMD's advances about every 10
// ns.
double counter_step(std::vector<double> ticks) {
  std::ranges::sort(ticks);
  ticks.erase(std::unique(ticks.begin(), ticks.end()), ticks.end());
  double step = 0;
  for (size_t index = 1; index < ticks.size(); ++index) {
    // A step need not be a whole number of ticks, so two readings can be close. Three close ones
    // mean a fine-grained counter.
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
