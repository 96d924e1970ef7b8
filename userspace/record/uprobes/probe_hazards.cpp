#include "record/uprobes/probe_hazards.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "record/plan/uretprobe_safety.h"
#include "target/object_cache.h"

namespace microflow {
namespace {

constexpr int64_t kShortestSearchRestNs = 10 * kMillisecond;
// Searching every process takes at most 1/kTimePerSearch of a CPU.
constexpr int64_t kTimePerSearch = 50;

}  // namespace

// A debugger attaches to every thread, so it is enough to check the main one.
std::optional<pid_t> ProbeHazards::foreign_tracer_of(pid_t process) const {
  const std::string status = try_read_text(fmt::format("/proc/{}/status", process)).value_or("");
  const auto tracer =
      static_cast<pid_t>(parse_unsigned(field_value(status, "TracerPid")).value_or(0));
  // We trace a command that we have started until its probes are in.
  if (tracer == 0 || tracer == ::getpid()) return std::nullopt;
  if (our_tracer_ != nullptr && our_tracer_->owns(tracer)) return std::nullopt;
  // A child of ours is giving the process pages for stubs.
  const std::string of_tracer = try_read_text(fmt::format("/proc/{}/status", tracer)).value_or("");
  if (parse_unsigned(field_value(of_tracer, "PPid")) == ::getpid()) return std::nullopt;
  // A tracer that has already exited may have been a child of our own ptrace helper.
  if (::getsid(tracer) < 0 && errno == ESRCH) return std::nullopt;
  return tracer;
}

std::optional<ProbeHazard> ProbeHazards::find() const {
  if (searcher_) searcher_->rethrow_failure();
  const bool has_uretprobes = probes_.has_uretprobes();
  for (const auto& [number, process] : processes_.all()) {
    // Once it has exited, its PID may be another process's.
    if (const auto tracer = foreign_tracer_of(process->pid()); tracer && !process->has_exited())
      return ProbeHazard{process->pid(), *tracer};
    if (has_uretprobes && !tolerates_uretprobes(*process)) return ProbeHazard{process->pid()};
  }
  const std::scoped_lock lock(mutex_);
  return found_by_search_;
}

int64_t ProbeHazards::search_all_processes() {
  const int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  // Compare only inodes. On some file systems /proc/PID/maps and stat() disagree about the device.
  std::set<uint64_t> inodes;
  for (const auto& file : probes_.files()) inodes.insert(file_id(file->fd()).second);
  const auto is_probed = [&](const MapEntry& entry) {
    return is_code_from_file(entry) && inodes.contains(entry.inode);
  };
  std::optional<ProbeHazard> found;
  for (const pid_t pid : all_pids()) {
    const auto tracer = foreign_tracer_of(pid);
    const auto process = tracer ? Process::try_open(pid) : nullptr;
    if (!process || std::ranges::none_of(process->memory_map(), is_probed)) continue;
    found = {pid, *tracer};
    break;
  }
  const std::scoped_lock lock(mutex_);
  found_by_search_ = found;
  return std::max(kShortestSearchRestNs,
                  kTimePerSearch * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns));
}

void ProbeHazards::search_everywhere() {
  searcher_.emplace([this, rest_ns = search_all_processes()](const std::stop_token& stop) mutable {
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, std::chrono::nanoseconds(rest_ns),
                             [&] { return stop.stop_requested(); })) {
      rest_ns = search_all_processes();
    }
  });
}

}  // namespace microflow
