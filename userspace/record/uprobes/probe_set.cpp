#include "record/uprobes/probe_set.h"

#include <algorithm>

#include "base/error.h"
#include "target/object_cache.h"

namespace microflow {
namespace {

// The plan's limits and enumerations go to BPF as they are.
static_assert(kMaxFunctions == MF_MAX_FUNCTIONS && kMaxProbesAtSite == MF_MAX_ACTIONS &&
              kMaxBuffers == MF_MAX_BUFFERS && kMaxBufferSize == MF_MAX_BUFFER_SIZE);
static_assert(int{kTrapKindCount} == MF_TRAP_KINDS &&
              static_cast<int>(ProbeRole::kUretprobe) == MF_URETPROBE &&
              static_cast<int>(ProbeRole::kDoorbell) == MF_DOORBELL &&
              static_cast<int>(FrameBase::kHostRbp) == MF_HOST_RBP &&
              static_cast<int>(Extent::kBounded) == MF_BOUNDED);
static_assert(ProcessTable::kPidBits == MF_PID_BITS && ProcessTable::kAnyProcess == MF_ANY_PROCESS);

mf_operand for_bpf(const WordSource& source) {
  const auto* reg = std::get_if<Register>(&source.base);
  return {static_cast<uint16_t>(reg != nullptr ? *reg
                                               : MF_FROM_BUFFER + std::get<uint16_t>(source.base)),
          source.offset};
}

mf_buffer_plan for_bpf(const BufferPlan& plan) {
  return {for_bpf(plan.pointer),
          for_bpf(plan.length),
          static_cast<uint8_t>(plan.extent),
          plan.at_exit,
          plan.size,
          plan.lead,
          plan.is_guess};
}

mf_action for_bpf(const PlannedProbe& probe) {
  const bool is_loop = probe.role == ProbeRole::kLoop;
  const uint8_t condition = is_loop ? probe.instruction.condition.value_or(MF_ALWAYS) : MF_ALWAYS;
  return {probe.function,
          static_cast<uint8_t>(probe.role),
          condition,
          probe.stack_growth,
          static_cast<uint16_t>(is_loop ? probe.is_own_loop : probe.entry_distance),
          static_cast<uint16_t>(probe.frame)};
}

}  // namespace

mf_condition condition_for_bpf(const Condition& condition) {
  static_assert(kMaxConditionTerms == MF_MAX_TERMS && ConditionTerm::kMaxLoads == MF_MAX_LOADS);
  mf_condition result{};
  for (const auto& alternative : condition) {
    for (const ConditionTerm& term : alternative) {
      mf_term& added = result.terms[result.term_count++];
      added = {term.low,
               term.span,
               {},
               term.source,
               static_cast<uint8_t>(term.offsets.size()),
               term.size,
               term.first_bit,
               term.bit_count,
               term.is_signed,
               term.is_from_entry,
               term.is_negated,
               &term == &alternative.back()};
      std::ranges::copy(term.offsets, added.offsets);
    }
  }
  return result;
}

void ProbeSet::add_function(size_t index, const FunctionPlan& plan) {
  mf_function& function = collector_.function(index);
  shared(function.flags) |= plan.capture == CaptureMode::kHold ? MF_HOLDS : 0;
  function.when = condition_for_bpf(plan.when);
  function.buffer_count = plan.buffers.size();
  std::ranges::transform(plan.buffers, function.buffers,
                         [](const BufferPlan& buffer) { return for_bpf(buffer); });
  if (plan.is_patched()) return;
  shared(function.flags) |= (plan.leaves_unseen ? MF_LEAVES_UNSEEN : 0) |
                            (plan.exits_in_callees().empty() ? 0 : MF_ENDS_IN_CALLEES);
  for (const PlannedProbe& probe : plan.probes()) add(plan.found.object->shared_file(), probe);
}

void ProbeSet::add(const std::shared_ptr<const ElfFile>& file, const PlannedProbe& probe) {
  const std::scoped_lock lock(mutex_);
  Group& known = groups_[{file.get(), probe.role == ProbeRole::kUretprobe}];
  known.file = file;
  const uint64_t offset = file->code_offset(probe.instruction.address);
  const size_t position = std::ranges::find(known.offsets, offset) - known.offsets.begin();
  if (position == known.offsets.size()) {
    known.sites.push_back(collector_.new_site());
    known.offsets.push_back(offset);
  }
  mf_site& site = collector_.site(known.sites[position]);
  const mf_action wanted = for_bpf(probe);
  const bool is_known =
      std::any_of(site.actions, site.actions + site.action_count, [&](const mf_action& action) {
        return action.function == wanted.function && action.role == wanted.role;
      });
  if (is_known) return;
  if (site.action_count == MF_MAX_ACTIONS) {
    fail("more than {} of these functions end at {:#x} in {}; record fewer at a time",
         MF_MAX_ACTIONS, probe.instruction.address, file->path());
  }
  site.trap = probe.trap();
  site.actions[site.action_count] = wanted;
  // The count is raised last, because BPF may be reading this site.
  ++shared(site.action_count);
}

void ProbeSet::remove_uretprobes() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(groups_, [](const auto& each) { return each.first.second; });
}

void ProbeSet::remove(const ElfFile& file, const PlannedProbe& probe) {
  const std::scoped_lock lock(mutex_);
  Group& group = groups_.at({&file, false});
  const auto position =
      std::ranges::find(group.offsets, file.code_offset(probe.instruction.address)) -
      group.offsets.begin();
  if (position == std::ssize(group.offsets)) return;
  mf_site& site = collector_.site(group.sites[position]);
  const mf_action unwanted = for_bpf(probe);
  site.action_count =
      std::remove_if(site.actions, site.actions + site.action_count,
                     [&](const mf_action& action) {
                       return action.function == unwanted.function && action.role == unwanted.role;
                     }) -
      site.actions;
  if (site.action_count > 0) return;
  group.offsets.erase(group.offsets.begin() + position);
  group.sites.erase(group.sites.begin() + position);
}

bool ProbeSet::has_uretprobes() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(groups_, [](const auto& each) { return each.first.second; });
}

std::vector<std::shared_ptr<const ElfFile>> ProbeSet::files() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const ElfFile>> files;
  files.reserve(groups_.size());
  for (const auto& [key, group] : groups_) files.push_back(group.file);
  return files;
}

bool ProbeSet::has_site(const ElfFile& file, uint64_t offset) const {
  std::vector<std::shared_ptr<const ElfFile>> files;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, group] : groups_) {
      if (std::ranges::count(group.offsets, offset) > 0) files.push_back(group.file);
    }
  }
  // Without the lock, which the governor needs, since a file system can be slow to answer.
  return std::ranges::any_of(files, [&](const auto& ours) {
    return ours.get() == &file || file_id(ours->fd()) == file_id(file.fd());
  });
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

Links ProbeSet::attach_removers() {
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
