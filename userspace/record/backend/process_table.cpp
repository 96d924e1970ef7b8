#include "collect/process_table.h"

#include <algorithm>

#include "collector.h"

namespace microflow {

bool ProcessTable::add(std::shared_ptr<const Process> process) {
  const std::scoped_lock lock(mutex_);
  const auto is_same = [&](const auto& each) {
    return each.second->pid() == process->pid() && !each.second->has_exited();
  };
  if (std::ranges::any_of(added_, is_same)) return true;
  if (added_.size() >= kMaxProcesses) return false;
  added_[++last_number_] = std::move(process);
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
  const bool is_any = (number & MF_ANY_PROCESS) != 0;
  const Processes& processes = is_any ? met_ : added_;
  if (const auto found = processes.find(number); found != processes.end()) return found->second;
  auto process = is_any ? Process::try_open(static_cast<pid_t>(number & ~MF_ANY_PROCESS)) : nullptr;
  if (process && met_.size() < kMaxProcesses) met_[number] = process;
  return process;
}

ProcessTable::Processes ProcessTable::all() const {
  const std::scoped_lock lock(mutex_);
  return added_;
}

}  // namespace microflow
