// The numbers by which probes and samples refer to processes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "os/process.h"

namespace microflow {

// The processes being recorded, by the numbers that samples give them. Any thread may use it.
class ProcessTable {
 public:
  // Limited because each process has its own BPF links, which every window must open and close.
  static constexpr size_t kMaxProcesses = 256;

  // The low bits of a number are the PID, which the kernel keeps under 2^22.
  static constexpr int kPidBits = 22;
  // This bit is set in a process's number if a system-wide probe (-a) reported the process.
  static constexpr uint32_t kAnyProcess = 1U << 31;
  using Processes = std::map<uint32_t, std::shared_ptr<const Process>>;

  // False if the table is full. The first process has the lowest number. A number holds the PID,
  // and differs from those of the last 510 processes that had that PID.
  bool add(std::shared_ptr<const Process> process);
  // Whether it is not in the table, and would fit.
  bool has_room_for(pid_t pid) const;
  // Returns the PIDs of the processes that it has removed.
  std::vector<pid_t> remove_if(const std::function<bool(const Process&)>& has_ended);
  // Null if the process is gone. A number with kAnyProcess need not have been added.
  std::shared_ptr<const Process> find(uint32_t number) const;
  // The processes that add() was given, without those that only a system-wide probe has reported.
  Processes all() const;
  // Those too.
  Processes met() const;

 private:
  bool has(pid_t pid) const;  // needs the mutex

  mutable std::mutex mutex_;
  Processes added_;
  mutable Processes met_;
  bool is_first_ = true;
  // How many processes have been added, by the low bits of their PIDs.
  std::vector<uint16_t> uses_ = std::vector<uint16_t>(1 << 16);
};

}  // namespace microflow
