#include "os/tick_rate.h"

#include <algorithm>
#include <limits>

#include "base/clock.h"

namespace microflow {

TickRate::TickRate() : start_(read_both()) {}

// The tightest of a few tries, in case one is interrupted.
TickRate::Reading TickRate::read_both(clockid_t clock) {
  Reading best{};
  uint64_t best_width = std::numeric_limits<uint64_t>::max();
  for (int attempt = 0; attempt < 5; ++attempt) {
    const uint64_t before = __builtin_ia32_rdtsc();
    const int64_t ns = clock_ns(clock);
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

int64_t TickRate::monotonic_ns_at(uint64_t ticks, double ns_per_tick) {
  const Reading now = read_both(CLOCK_MONOTONIC);
  return now.ns - static_cast<int64_t>(static_cast<double>(now.ticks - ticks) * ns_per_tick);
}

double ns_per_tick() {
  static const double kRate = TickRate().ns_per_tick();
  return kRate;
}

}  // namespace microflow
