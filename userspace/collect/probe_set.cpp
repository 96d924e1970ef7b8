#include "collect/probe_set.h"

#include <algorithm>

#include "base/error.h"

namespace microflow {

uint32_t ProcessTable::add(std::shared_ptr<const Process> process) {
  const std::scoped_lock lock(mutex_);
  processes_[++last_number_] = std::move(process);
  return last_number_;
}

void ProcessTable::remove(uint32_t number) {
  const std::scoped_lock lock(mutex_);
  processes_.erase(number);
}

std::shared_ptr<const Process> ProcessTable::find(uint32_t number) const {
  const std::scoped_lock lock(mutex_);
  const auto found = processes_.find(number);
  return found == processes_.end() ? nullptr : found->second;
}

std::map<uint32_t, std::shared_ptr<const Process>> ProcessTable::all() const {
  const std::scoped_lock lock(mutex_);
  return processes_;
}

void ProbeSet::add_function(size_t index, const FunctionPlan& plan) {
  mf_function& function = collector_.function(index);
  function.flags = plan.leaves_unseen ? MF_LEAVES_UNSEEN : 0;
  function.buffer_count = plan.buffers.size();
  std::ranges::copy(plan.buffers, function.buffers);
  for (const PlannedProbe& probe : plan.probes) add(plan.found.object->shared_file(), probe);
}

void ProbeSet::add(const std::shared_ptr<const ElfFile>& file, const PlannedProbe& probe) {
  const std::scoped_lock lock(mutex_);
  File& known = files_[file.get()];
  known.elf = file;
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
  site.stepped = is_emulated(probe.instruction.probe_kind) ? 0 : 1;
  site.actions[site.action_count] = probe.action;
  // Last, because the site may be live.
  ++shared(site.action_count);
}

void ProbeSet::attach() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [number, process] : processes_.all()) {
    Attachment& attachment = attachments_[number];
    for (const auto& [key, file] : files_) {
      UprobeRequest request{file.elf->fd(), process->pid(), {}, {}};
      size_t& attached = attachment.sites_attached[key];
      for (; attached < file.sites.size(); ++attached) {
        request.offsets.push_back(file.offsets[attached]);
        request.cookies.push_back(MF_COOKIE(number, file.sites[attached]));
      }
      // Once it has exited, its number may be another process's.
      if (!request.offsets.empty() && !process->has_exited()) {
        collector_.attach(request, attachment.links);
      }
    }
  }
}

Links ProbeSet::release_links() {
  const std::scoped_lock lock(mutex_);
  Links links;
  for (auto& [number, attachment] : attachments_) {
    std::ranges::move(attachment.links, std::back_inserter(links));
  }
  attachments_.clear();
  return links;
}

}  // namespace microflow
