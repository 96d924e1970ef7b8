#include "record/backend/process_table.h"

#include <algorithm>

namespace microflow {

bool ProcessTable::add(std::shared_ptr<const Process> process) {
  const std::scoped_lock lock(mutex_);
  const auto is_same = [&](const auto& each) {
    return each.second->pid() == process->pid() && !each.second->has_exited();
  };
  if (std::ranges::any_of(added_, is_same)) return true;
  if (added_.size() >= kMaxProcesses) return false;
  constexpr uint32_t kLastSerial = (kAnyProcess >> kPidBits) - 1;
  const auto pid = static_cast<uint32_t>(process->pid());
  const uint32_t serial =
      std::exchange(is_first_, false) ? 0 : 1 + uses_[pid % uses_.size()]++ % kLastSerial;
  added_[serial << kPidBits | pid] = std::move(process);
  return true;
}

std::vector<pid_t> ProcessTable::remove_exited() {
  const std::scoped_lock lock(mutex_);
  std::vector<pid_t> pids;
  std::erase_if(met_, [](const auto& each) { return each.second->has_exited(); });
  std::erase_if(added_, [&](const auto& each) {
    if (!each.second->has_exited()) return false;
    pids.push_back(each.second->pid());
    return true;
  });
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
