// Finds the processes that are to be watched, again and again.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "os/process.h"
#include "watch/options.h"

namespace microflow {

// Processes that run the same file in the same container share a recorder.
struct ProgramKey {
  FileId file;
  std::string container;  // its ID; empty outside any

  auto operator<=>(const ProgramKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

class ServiceFinder {
 public:
  // `root` is the process of -p or of the command, and null with a selector.
  ServiceFinder(const WatchOptions& options, std::shared_ptr<const Process> root)
      : options_(options), root_(std::move(root)) {}

  // Looks again, unless that would take more than a small share of a CPU. `is_urgent` allows more.
  void look_if_due(bool is_urgent);
  // Those that have run their program for long enough to be probed, the oldest first.
  std::map<ProgramKey, std::vector<pid_t>> ready_processes() const;
  size_t process_count() const { return known_.size(); }

 private:
  struct Known {
    ProgramKey program;
    uint64_t started_ticks = 0;  // since boot
    int64_t ready_ns = 0;
  };

  std::vector<pid_t> list_processes() const;

  const WatchOptions& options_;
  std::shared_ptr<const Process> root_;
  std::map<pid_t, Known> known_;
  int64_t looked_ns_ = 0;
  int64_t cost_ns_ = 0;  // of the latest look
};

}  // namespace microflow
