#include "record/backend/process_table.h"

#include <algorithm>

namespace microflow {

bool ProcessTable::has(pid_t pid) const {
  return std::ranges::any_of(added_, [&](const auto& each) {
    return each.second->pid() == pid && !each.second->has_exited();
  });
}

bool ProcessTable::has_room_for(pid_t pid) const {
  const std::scoped_lock lock(mutex_);
  return added_.size() < kMaxProcesses && !has(pid);
}

bool ProcessTable::add(std::shared_ptr<const Process> process) {
  const std::scoped_lock lock(mutex_);
  if (has(process->pid())) return true;
  if (added_.size() >= kMaxProcesses) return false;
  constexpr uint32_t kLastSerial = (kAnyProcess >> kPidBits) - 1;
  const auto pid = static_cast<uint32_t>(process->pid());
  const uint32_t serial =
      std::exchange(is_first_, false) ? 0 : 1 + uses_[pid % uses_.size()]++ % kLastSerial;
  added_[serial << kPidBits | pid] = std::move(process);
  return true;
}

std::vector<pid_t> ProcessTable::remove_if(const std::function<bool(const Process&)>& has_ended) {
  std::vector<pid_t> pids;
  // The test may have to wait for a file system, and the governor must not wait for the mutex.
  for (const auto& [number, process] : met()) {
    if (!has_ended(*process)) continue;
    const std::scoped_lock lock(mutex_);
    met_.erase(number);
    if (added_.erase(number) > 0) pids.push_back(process->pid());
  }
  return pids;
}

std::shared_ptr<const Process> ProcessTable::find(uint32_t number) const {
  const std::scoped_lock lock(mutex_);
  const bool is_any = (number & kAnyProcess) != 0;
  const Processes& processes = is_any ? met_ : added_;
  if (const auto found = processes.find(number); found != processes.end()) return found->second;
  auto process =
      is_any ? Process::try_open(static_cast<pid_t>(number & ((1U << kPidBits) - 1))) : nullptr;
  if (process && met_.size() < kMaxProcesses) met_[number] = process;
  return process;
}

ProcessTable::Processes ProcessTable::met() const {
  const std::scoped_lock lock(mutex_);
  Processes processes = added_;
  for (const auto& [number, process] : met_) {
    if (process) processes.emplace(number, process);
  }
  return processes;
}

ProcessTable::Processes ProcessTable::all() const {
  const std::scoped_lock lock(mutex_);
  return added_;
}

}  // namespace microflow
