#include "watch/service_finder.h"

#include <unistd.h>

#include <algorithm>

namespace microflow {
namespace {

int64_t age_ns(uint64_t started_ticks) {
  return clock_ns(CLOCK_BOOTTIME) -
         static_cast<int64_t>(started_ticks) * (kSecond / ::sysconf(_SC_CLK_TCK));
}

}  // namespace

std::vector<pid_t> ServiceFinder::list_processes() const {
  if (options_.selector) return matching_processes(*options_.selector);
  if (root_->has_exited()) return {};
  std::vector<pid_t> pids;
  if (options_.record.follows_forks()) pids = descendants_of(root_->pid());
  pids.push_back(root_->pid());
  return pids;
}

void ServiceFinder::look_if_due(bool is_urgent) {
  const int64_t now_ns = monotonic_ns();
  // That is 0.5% of a CPU, or 4% while a recorder may be missing.
  const int64_t period_ns = is_urgent ? std::max(100 * kMillisecond, 25 * cost_ns_)
                                      : std::max(250 * kMillisecond, 200 * cost_ns_);
  if (now_ns - looked_ns_ < period_ns) return;
  const bool is_first = std::exchange(looked_ns_, now_ns) == 0;
  const int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  const std::optional<FileId> ours = program_file_of(::getpid());
  std::map<pid_t, Known> found;
  for (const pid_t pid : list_processes()) {
    const std::optional<FileId> file = program_file_of(pid);
    if (!file || file == ours) continue;
    const uint64_t started_ticks = stat_fields_of(pid)[kStartTimeField];
    const auto earlier = known_.find(pid);
    if (earlier != known_.end() && earlier->second.program.file == file &&
        earlier->second.started_ticks == started_ticks) {
      found.insert(*earlier);
      continue;
    }
    // An old process may have called exec only just now, so its age counts only at the first look.
    const int64_t began_ns = now_ns - (is_first ? age_ns(started_ticks) : 0);
    found[pid] = {{*file, container_of(pid)}, started_ticks, began_ns + options_.start_delay_ns};
  }
  known_ = std::move(found);
  cost_ns_ = clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
}

std::map<ProgramKey, std::vector<pid_t>> ServiceFinder::ready_processes() const {
  std::map<ProgramKey, std::vector<pid_t>> programs;
  const int64_t now_ns = monotonic_ns();
  for (const auto& [pid, known] : known_) {
    if (known.ready_ns <= now_ns) programs[known.program].push_back(pid);
  }
  for (auto& [program, pids] : programs)
    std::ranges::stable_sort(pids, {}, [&](pid_t pid) { return known_.at(pid).started_ticks; });
  return programs;
}

}  // namespace microflow
