#include "record/profile/stack_unwinder.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "binary/elf/stack_walk.h"

namespace microflow {
namespace {

constexpr size_t kMostFrames = 256;
constexpr size_t kMostSitesOfProcess = 65536;

FrameRule rule_or_guess(const CodeSite& site, bool is_innermost) {
  if (site.rule) return *site.rule;
  // Only the innermost frame can be a linkage stub, whose rule has a form that we do not read.
  if (is_innermost && site.function != 0) return {.caller_stack_offset = kWord};
  // Code without unwind tables usually keeps a frame pointer.
  constexpr auto kTwoWords = static_cast<int64_t>(2 * kWord);
  return {.is_from_rbp = true, .caller_stack_offset = kTwoWords, .saved_rbp_offset = -kTwoWords};
}

}  // namespace

std::vector<const CodeSite*> StackUnwinder::unwind(const CopiedStack& stack) {
  forget_ended_programs();
  std::vector<const CodeSite*> sites;
  StackWalk walk(stack.bytes, stack.address, stack.rsp, stack.rbp);
  for (const CodeSite* site = site_at(stack.process, stack.instruction);
       site != nullptr && sites.size() < kMostFrames;) {
    const auto caller = walk.leave(rule_or_guess(*site, sites.empty()));
    sites.push_back(site);
    // A call may be its function's last instruction.
    site = caller ? site_at(stack.process, *caller - 1) : nullptr;
  }
  std::ranges::reverse(sites);
  return sites;
}

void StackUnwinder::forget_ended_programs() {
  if (monotonic_ns() - checked_ns_ < kSecond) return;
  checked_ns_ = monotonic_ns();
  std::erase_if(processes_, [](const auto& each) {
    return !each.second.image || !each.second.image->is_current();
  });
}

const CodeSite* StackUnwinder::site_at(pid_t pid, Address address) {
  const auto [entry, is_new] = processes_.try_emplace(pid);
  KnownProcess& known = entry->second;
  if (const auto site = known.sites.find(address.value()); site != known.sites.end())
    return site->second;
  try {
    if (is_new) known.image.emplace(*(known.process = std::make_shared<Process>(pid)));
    const CodeSite* site = known.process ? describe(known, address) : nullptr;
    if (known.sites.size() >= kMostSitesOfProcess) known.sites.clear();
    if (site != nullptr) known.sites[address.value()] = site;
    return site;
  } catch (const Error&) {
    // An odd object, or a process that has ended, is no reason to end a recording.
    return nullptr;
  }
}

const CodeSite* StackUnwinder::describe(KnownProcess& known, Address address) {
  // Reading the map takes a lock that the target needs, so do it seldom.
  if (find_entry(known.map, address) == nullptr && monotonic_ns() - known.read_ns > kSecond) {
    known.read_ns = monotonic_ns();
    known.map = known.process->memory_map();
  }
  const MapEntry* entry = find_entry(known.map, address);
  if (entry == nullptr || (entry->protection & PROT_EXEC) == 0 || entry->path == "[uprobes]")
    return nullptr;
  const auto object =
      is_code_from_file(*entry) ? objects_.mapped_at(*known.process, *entry) : nullptr;
  const auto bias =
      object ? object->file().load_bias(entry->range, entry->file_offset) : std::nullopt;
  if (!bias) return entry->path.starts_with("[vdso") ? &vdso_ : &generated_;
  const uint64_t inside = address.value() - *bias;
  const auto [site, is_new] = sites_.try_emplace({object.get(), inside});
  if (is_new) {
    site->second = {object,
                    inside,
                    object->range_holding(inside).value_or(CodeRange()).start,
                    {entry->path, entry->file_offset + (address - entry->range.start)},
                    object->unwind_table().frame_rule(inside)};
  }
  return &site->second;
}

}  // namespace microflow
