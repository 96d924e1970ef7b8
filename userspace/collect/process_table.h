#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "collect/process.h"

namespace microflow {

// The processes being recorded, by their numbers in BPF. Any thread may use it.
class ProcessTable {
 public:
  // Each has links of its own, which every window must open and close.
  static constexpr size_t kMaxProcesses = 256;

  using Processes = std::map<uint32_t, std::shared_ptr<const Process>>;

  // False if the table is full. A number is never reused.
  bool add(std::shared_ptr<const Process> process);
  // Returns their PIDs.
  std::vector<pid_t> remove_exited();
  // Null if it is gone. A number with MF_ANY_PROCESS need not have been added.
  std::shared_ptr<const Process> find(uint32_t number) const;
  // Those that were added.
  Processes all() const;

 private:
  mutable std::mutex mutex_;
  Processes added_;
  mutable Processes met_;
  uint32_t last_number_ = 0;
};

}  // namespace microflow
