#include "explain/analysis/pass_runs.h"

#include <algorithm>
#include <numeric>

namespace microflow {

int unshared_runs(const std::vector<PassRun>& runs, const OwnCore& own_core) {
  if (runs.empty()) return 0;
  std::vector<int> counts(runs.front().widths.size());
  for (const PassRun& run : runs) {
    for (size_t call = 0; call < counts.size(); ++call)
      counts[call] += own_core.is_full(run.widths[call]) ? 1 : 0;
  }
  std::ranges::sort(counts);
  return counts[counts.size() / 5];
}

PassTimings keep_least_shared(const std::vector<PassRun>& runs, int wanted,
                              const OwnCore& own_core) {
  // With fewer runs, the confidence interval is too wide to be useful.
  constexpr int kLeastRuns = 4;
  const int unshared = unshared_runs(runs, own_core);
  PassTimings kept{.was_core_shared = unshared < std::min(wanted, kLeastRuns)};
  kept.runs = kept.was_core_shared ? wanted : std::min(wanted, unshared);
  for (const PassRun& run : runs) {
    kept.ns_per_cycle += run.ns_per_cycle / static_cast<double>(runs.size());
    kept.resolution_ns += run.resolution_ns / static_cast<double>(runs.size());
  }
  const size_t calls = runs.front().widths.size();
  kept.cycles.assign(runs.front().cycles.size(), std::vector<std::vector<double>>(calls));
  for (size_t call = 0; call < calls; ++call) {
    std::vector<size_t> order(runs.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t run) {
      const double width = runs[run].widths[call];
      return std::pair(own_core.is_full(width), width);
    });
    order.resize(kept.runs);
    std::ranges::sort(order);
    for (size_t variant = 0; variant < kept.cycles.size(); ++variant) {
      for (const size_t run : order)
        kept.cycles[variant][call].push_back(runs[run].cycles[variant][call]);
    }
  }
  return kept;
}

}  // namespace microflow
