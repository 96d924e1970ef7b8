#include "explore/search/path_timer.h"

#include <algorithm>

#include "measure/timing.h"
#include "stats/distribution.h"

namespace microflow {

PathTimer::Ticks PathTimer::time(const std::vector<KeptPath*>& calls, bool is_warm) {
  std::set<const CheckedCall*> distinct;
  std::vector<TimingRequest> requests;
  for (const KeptPath* path : calls) {
    distinct.insert(&path->checked);
    requests.push_back(
        {&path->checked, is_warm ? warm_ups_for(path->shown.instruction_count.value_or(0)) : 0});
  }
  Ticks ticks;
  for (auto& of_run : ticks) {
    TimingSession session({&program_, code_, {distinct.begin(), distinct.end()}});
    // Run one untimed pass first, since a new process has cold page tables.
    if (!is_warm) session.run(requests);
    const std::vector<Timing> timings = session.run(requests);
    for (size_t index = 0; index < calls.size(); ++index) {
      const std::optional<Verdict>& failure = timings[index].failure;
      if (failure) calls[index]->shown.verdict = *failure;
      of_run.push_back(failure ? std::nullopt : std::optional(timings[index].ticks));
    }
    std::ranges::copy(session.timer_ticks(), std::back_inserter(timer_ticks_));
    std::ranges::copy(session.chain_ticks(), std::back_inserter(chain_ticks_));
  }
  return ticks;
}

void PathTimer::time_each(const std::vector<KeptPath*>& paths) {
  constexpr uint64_t kMostTimings = 2000;
  constexpr uint64_t kMostInstructions = 100'000'000;
  uint64_t instructions = 1;
  for (const KeptPath* path : paths) instructions += path->shown.instruction_count.value_or(0);
  const uint64_t rounds = std::clamp<uint64_t>(
      std::min(kMostTimings / paths.size(), kMostInstructions / instructions), 1, 15);
  std::vector<KeptPath*> calls;
  for (uint64_t round = 0; round < rounds; ++round)
    calls.insert(calls.end(), paths.begin(), paths.end());

  std::vector<std::vector<double>> by_path(paths.size());
  for (const auto& of_run : time(calls, true)) {
    for (size_t index = 0; index < calls.size(); ++index) {
      if (const auto ticks = of_run[index]) by_path[index % paths.size()].push_back(*ticks);
    }
  }
  const Clock now = clock();
  for (size_t index = 0; index < paths.size(); ++index) {
    ExploredPath& shown = paths[index]->shown;
    if (!can_be_timed(shown.verdict.status)) continue;
    if (const double ns = now.ns(median(by_path[index])); ns >= now.resolution_ns())
      shown.latency_ns = ns;
  }
}

}  // namespace microflow
