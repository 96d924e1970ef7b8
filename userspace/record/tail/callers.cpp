#include "record/tail/callers.h"

#include "base/error.h"
#include "binary/elf/stack_walk.h"
#include "paths/tree/branch.h"

namespace microflow {

const CallerFinder::Place* CallerFinder::place_of(Address return_address, const Process* process,
                                                  uint64_t space) {
  constexpr size_t kMostPlaces = 65536;
  const std::pair key(space, return_address);
  if (const auto known = places_.find(key); known != places_.end()) return &known->second;
  // Look up the byte before the return address, since a call may be its function's last
  // instruction.
  const Address inside = return_address - 1;
  std::optional<CodeLocation> code;
  try {
    if (process != nullptr) code = objects_.code_at(*process, inside);
  } catch (const Error&) {
    // An odd object is no reason to end a recording.
  }
  if (!code) return nullptr;
  const MapEntry& mapping = code->mapping;
  const Routine routine = routine_at(inside.value(), *code->object, mapping.path,
                                     mapping.range.start.value() - mapping.file_offset);
  if (places_.size() >= kMostPlaces) places_.clear();
  return &(places_[key] = {CodePlace{inside.value(), &routine}.name(),
                           code->object->unwind_table().frame_rule(code->address)});
}

std::vector<Caller> CallerFinder::find(const SlowCall& call, std::optional<Address> region_start,
                                       const Process* process, uint64_t space) {
  constexpr size_t kMostCallers = 64;
  std::optional next = region_start ? *region_start + 1 : Address(call.event.return_address);
  StackWalk walk(call.stack, call.stack_address,
                 call.registers.general.at(kRsp) + (region_start ? 0 : kWord),
                 call.registers.general.at(kRbp));
  std::vector<Caller> callers;
  while (next && callers.size() < kMostCallers) {
    const Address address = *next;
    const Place* place = place_of(address, process, space);
    // An address outside known code is shown only if it is the first. Later ones come from
    // unwinding, and may not be return addresses at all.
    if (place == nullptr && callers.empty()) callers.push_back({address, address.hex()});
    if (place == nullptr) break;
    callers.push_back({address, place->name});
    next = place->rule ? walk.leave(*place->rule) : std::nullopt;
  }
  return callers;
}

}  // namespace microflow
