#include "tail/callers.h"

#include "base/error.h"
#include "tail/branch.h"

namespace microflow {

const CallerFinder::Place* CallerFinder::place_of(Address return_address, const Process* process,
                                                  uint64_t space) {
  constexpr size_t kMostPlaces = 65536;
  const std::pair key(space, return_address);
  if (const auto known = places_.find(key); known != places_.end()) return &known->second;
  const MemoryMap map = process != nullptr ? process->memory_map() : MemoryMap();
  // A call may be its function's last instruction.
  const Address inside = return_address - 1;
  const MapEntry* entry = find_entry(map, inside);
  std::shared_ptr<const Object> object;
  try {
    if (entry != nullptr) object = objects_.mapped_at(*process, *entry);
  } catch (const Error&) {
    // An odd object is no reason to end a recording.
  }
  const auto address =
      object ? object->file().code_address(inside - entry->range.start + entry->file_offset)
             : std::nullopt;
  if (!address) return nullptr;

  Routine routine{.object = entry->path, .origin = entry->range.start.value() - entry->file_offset};
  if (const auto range = object->range_holding(*address)) {
    routine.start = inside.value() - (*address - range->start);
    if (const auto symbols = object->symbols_at(range->start); !symbols.empty())
      routine.symbol = symbols.front().name;
  }
  if (places_.size() >= kMostPlaces) places_.clear();
  return &(places_[key] = {CodePlace{inside.value(), &routine}.name(),
                           object->unwind_table().frame_rule(*address)});
}

std::vector<Caller> CallerFinder::find(const SlowCall& call, const Process* process,
                                       uint64_t space) {
  constexpr size_t kMostCallers = 64;
  const auto read = [&](uint64_t address) {
    return load<uint64_t>(call.stack, address - call.stack_address.value());
  };
  std::optional<uint64_t> next = call.event.return_address;
  std::optional<uint64_t> rbp = call.registers.general.at(kRbp);
  uint64_t rsp = call.registers.general.at(kRsp) + sizeof(uint64_t);
  std::vector<Caller> callers;
  while (next && callers.size() < kMostCallers) {
    const Address address(*next);
    const Place* place = place_of(address, process, space);
    // Only the first address is sure to be one.
    if (place == nullptr && callers.empty()) callers.push_back({address, address.hex()});
    if (place == nullptr) break;
    callers.push_back({address, place->name});
    const std::optional<FrameRule>& rule = place->rule;
    if (!rule || !rule->has_caller || (rule->is_from_rbp && !rbp)) break;
    rsp = (rule->is_from_rbp ? *rbp : rsp) + rule->caller_stack_offset;
    if (rule->saved_rbp_offset) rbp = read(rsp + *rule->saved_rbp_offset);
    next = read(rsp - sizeof(uint64_t));
  }
  return callers;
}

}  // namespace microflow
