#include "collect/probe_set.h"

#include <algorithm>

#include "base/error.h"

namespace microflow {

void ProbeSet::add_function(size_t index, const FunctionPlan& plan) {
  mf_function& function = collector_.function(index);
  function.flags = (plan.leaves_unseen ? MF_LEAVES_UNSEEN : 0) |
                   (plan.capture == CaptureMode::kHold ? MF_HOLDS : 0);
  function.buffer_count = plan.buffers.size();
  std::ranges::transform(plan.buffers, function.buffers, &BufferPlan::copy);
  for (const PlannedProbe& probe : plan.probes()) add(plan.found.object->shared_file(), probe);
}

void ProbeSet::add(const std::shared_ptr<const ElfFile>& file, const PlannedProbe& probe) {
  const std::scoped_lock lock(mutex_);
  Group& known = groups_[{file.get(), probe.action.role == MF_HOOKED}];
  known.file = file;
  const uint64_t offset = file->code_offset(probe.instruction.address);
  const size_t position = std::ranges::find(known.offsets, offset) - known.offsets.begin();
  if (position == known.offsets.size()) {
    known.sites.push_back(collector_.new_site());
    known.offsets.push_back(offset);
  }
  mf_site& site = collector_.site(known.sites[position]);
  const bool is_known =
      std::any_of(site.actions, site.actions + site.action_count, [&](const mf_action& action) {
        return action.function == probe.action.function && action.role == probe.action.role;
      });
  if (is_known) return;
  if (site.action_count == MF_MAX_ACTIONS) {
    fail("more than {} of these functions end at {:#x} in {}; record fewer at a time",
         MF_MAX_ACTIONS, probe.instruction.address, file->path());
  }
  site.trap = probe.trap();
  site.actions[site.action_count] = probe.action;
  // Last, because the site may be live.
  ++shared(site.action_count);
}

void ProbeSet::remove_hooks() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(groups_, [](const auto& each) { return each.first.second; });
}

void ProbeSet::attach_missing(uint32_t number, pid_t pid) {
  const uint32_t generation = shared(collector_.control().generation);
  for (const auto& [key, group] : groups_) {
    UprobeRequest request{group.file->fd(), pid, {}, {}, key.second};
    for (size_t& done = sites_attached_[{number, key}]; done < group.sites.size(); ++done) {
      request.offsets.push_back(group.offsets[done]);
      request.cookies.push_back(MF_COOKIE(number, generation, group.sites[done]));
    }
    if (!request.offsets.empty()) collector_.attach(request, links_);
  }
}

void ProbeSet::attach() {
  {
    const std::scoped_lock lock(mutex_);
    is_attached_ = true;
  }
  refresh();
}

void ProbeSet::refresh() {
  const std::scoped_lock lock(mutex_);
  if (!is_attached_) return;
  if (is_everywhere_) attach_missing(MF_ANY_PROCESS, 0);
  for (const auto& [number, process] : processes_.all()) {
    // Once it has exited, its PID may be another process's.
    if (!process->has_exited()) attach_missing(number, process->pid());
  }
}

Links ProbeSet::attach_decoys() {
  const std::scoped_lock lock(mutex_);
  Links links;
  const auto processes = processes_.all();
  if (processes.empty() || processes.begin()->second->has_exited()) return links;
  const auto& [number, process] = *processes.begin();
  const uint32_t old_generation = shared(collector_.control().generation) - 1;
  for (const auto& [key, group] : groups_) {
    if (key.second) continue;  // a uretprobe shares its breakpoint with an entry
    UprobeRequest request{group.file->fd(), process->pid(), group.offsets};
    for (const uint32_t site : group.sites)
      request.cookies.push_back(MF_COOKIE(number, old_generation, site));
    collector_.attach(request, links);
  }
  return links;
}

Links ProbeSet::release_links() {
  const std::scoped_lock lock(mutex_);
  is_attached_ = false;
  sites_attached_.clear();
  const auto generation = shared(collector_.control().generation);
  generation = static_cast<uint16_t>(generation + 1);
  return std::exchange(links_, {});
}

}  // namespace microflow
