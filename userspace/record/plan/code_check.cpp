#include "record/plan/code_check.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/units.h"

namespace microflow {
namespace {

// The function itself, and the cold parts and tail callees in which its calls end.
std::vector<CodeRange> probed_ranges(const FunctionPlan& plan) {
  std::map<uint64_t, CodeRange> by_start;
  const auto add = [&](const PlannedProbe& probe) {
    const Instruction& probed = probe.instruction;
    const CodeRange range = plan.found.object->range_holding(probed.address)
                                .value_or(CodeRange{probed.address, probed.next()});
    by_start.emplace(range.start, range);
  };
  add(plan.enter);
  std::ranges::for_each(plan.exits, add);
  std::vector<CodeRange> ranges;
  ranges.reserve(by_start.size());
  for (const auto& [start, range] : by_start) ranges.push_back(range);
  return ranges;
}

std::optional<std::string> why_probes_miss(const FunctionPlan& plan, const ProcessCode& code) {
  for (const PlannedProbe& probe : plan.probes()) {
    const uint64_t address = probe.instruction.address;
    if (auto reason = code.unprobeable_mapping(plan.found.object->file(), address)) return reason;
  }
  return std::nullopt;
}

// Whether a patched byte lies in a long nop, where the patch is harmless. Tracers, and the kernel
// for a USDT probe, turn such a nop into a call that comes straight back. We never probe such a
// nop, but our entry probes rely on the code up to the start probe, so nops there do not count.
bool is_in_later_nop(const FunctionPlan& plan, CodeRange range, uint64_t address) {
  if (address >= plan.function.address && address < plan.start.instruction.next()) return false;
  const auto code = plan.found.object->decode_range(range);
  return code && std::ranges::any_of(*code, [&](const Instruction& each) {
           return each.is_padding && each.length > 1 && each.address <= address &&
                  address < each.next();
         });
}

// Fails if the probed code has been patched in a way that matters. Otherwise returns the address of
// a harmless patch, if there is one.
std::optional<uint64_t> refuse_patches(const FunctionPlan& plan, const ProcessCode& code) {
  const ElfFile& file = plan.found.object->file();
  std::optional<uint64_t> harmless;
  for (const CodeRange range : probed_ranges(plan)) {
    for (const uint64_t address : code.patched_bytes(file, range)) {
      if (!is_in_later_nop(plan, range, address)) {
        throw Error({.action = "cannot probe " + plan.found.name,
                     .cause = fmt::format("its code in process {} has been patched, and differs "
                                          "from {} at {:#x}; a probe could undo or break the patch",
                                          code.process().pid(), file.path(), address)});
      }
      harmless = harmless.value_or(address);
    }
  }
  return harmless;
}

}  // namespace

std::vector<std::string> check_code_in_memory(const FunctionPlan& plan,
                                              const ProcessCodes& processes) {
  size_t users = 0;
  std::vector<std::string> misses;
  std::optional<uint64_t> patched_nop;
  for (const auto& code : processes) {
    if (!code->has_loaded(plan.found.object->file())) continue;
    ++users;
    if (const auto address = refuse_patches(plan, *code)) patched_nop = address;
    if (const auto reason = why_probes_miss(plan, *code))
      misses.push_back(fmt::format("its code in process {} {}", code->process().pid(), *reason));
  }
  if (users > 0 && misses.size() == users)
    throw Error({.action = "cannot probe " + plan.found.name, .cause = misses.front()});

  std::vector<std::string> notes;
  if (users == 0 && !processes.empty()) {
    notes.push_back(fmt::format("{} was not loaded when the probes were planned.",
                                plan.found.object->file().path()));
  }
  if (!misses.empty()) {
    notes.push_back(fmt::format("Its calls in {} cannot be seen: {}.",
                                count_of(misses.size(), "process", "es"), misses.front()));
  }
  if (patched_nop) {
    notes.push_back(fmt::format(
        "A nop at {:#x} has been patched in memory, as tracers do. The latencies include "
        "what it now runs, and a replay does not.",
        *patched_nop));
  }
  return notes;
}

}  // namespace microflow
