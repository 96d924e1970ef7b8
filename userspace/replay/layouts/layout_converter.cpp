#include "replay/layouts/layout_converter.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "replay/memory/pointer_reach.h"

namespace microflow {
namespace {

// The objects that have grown go here, where a process has nothing.
constexpr AddressRange kMovedObjects{Address(0x2000'0000'0000), Address(0x2800'0000'0000)};

void add_register_page(const Call& call, const std::vector<TypedObject>& roots,
                       CallEffects& effects) {
  const auto bytes = std::make_shared<PageBytes>();
  std::ranges::copy(bytes_of(call.registers.general), bytes->begin());
  CallEffects::PageUse& page = effects.pages[Address()] = {bytes, *bytes};
  for (const TypedObject& root : roots) {
    if (root.start[0].page() == Address()) page.input.set(root.start[0].page_offset());
  }
}

}  // namespace

LayoutConverter::LayoutConverter(const TypePairs& types, const Function& function,
                                 SpaceReplay& baseline, SpaceReplay& changed)
    : types_(types), function_(function), baseline_(baseline), changed_(changed) {
  if (!function.signature || function.signature->parameters.size() != types.parameters.size())
    fail("its data is laid out differently, and the recording lacks the types of the arguments");
  if (std::ranges::any_of(baseline.mappings(), [](const Mapping& each) {
        return each.range.overlaps({kMovedObjects.start, kMovedObjects.end + kMovedObjects.size()});
      }))
    fail("its data is laid out differently, and the process uses the addresses for converted data");
  changed.build().convert_with(
      [this](const Call& call, Address page) { return calls_.at(call.id).memory->page_at(page); },
      has_pointer_result());
}

std::vector<TypedObject> LayoutConverter::parts_of(const Parameter& parameter, PairId type,
                                                   const Call& call) const {
  const LayoutMap map(types_);
  std::vector<TypedObject> parts;
  uint64_t offset = 0;
  for (const Piece& piece : parameter.pieces) {
    if (piece.place == Place::kStack && offset == 0) {
      const Address start = call.registers.stack_pointer() + piece.where;
      parts.push_back({{start, start}, type, 1, parameter.name});
    } else if (piece.place == Place::kRegister) {
      const Address slot = slot_of(static_cast<Register>(piece.where));
      const auto pointer = map.pointer_at({{}, type}, 0, Address(offset));
      if (pointer || parameter.pieces.size() == 1) {
        const auto id = pointer ? static_cast<PairId>(pointer->type - types_.types.data()) : type;
        parts.push_back({{slot, slot}, id, 1, parameter.name});
      }
    }
    offset += piece.size;
  }
  return parts;
}

std::vector<TypedObject> LayoutConverter::roots_of(const Call& call) const {
  const Signature& signature = *function_.signature;
  std::vector<TypedObject> roots;
  for (size_t index = 0; index < types_.parameters.size(); ++index) {
    std::ranges::move(parts_of(signature.parameters[index], types_.parameters[index], call),
                      std::back_inserter(roots));
  }
  if (signature.result.is_indirect)
    roots.push_back({{slot_of(kRdi), slot_of(kRdi)}, types_.result, 1, "return"});
  for (const VariablePair& variable : types_.variables) {
    const Address start(variable.address.recorded + changed_.build().recorded_bias());
    roots.push_back({{start, start}, variable.type, 1, variable.name});
  }
  return roots;
}

bool LayoutConverter::must_move(const TypedObject& object) const {
  const TypePair& type = types_[object.type];
  return type.is_changed && type.must_move_from(object.start[0].value());
}

// The objects keep their order, and the gaps between them up to a limit, so that they share cache
// lines and pages about as much as before.
void LayoutConverter::place_moved_objects() {
  constexpr uint64_t kLargestGap = 4 << 20;
  struct Need {
    std::array<uint64_t, 2> size{};
    uint64_t alignment = 1;
  };
  std::map<Address, Need> needs;
  places_ = changed_.build().moved_variables();
  for (const auto& [id, call] : calls_) {
    for (const TypedObject& object : call.found.objects) {
      if (!must_move(object) || places_.contains(object.start[0])) continue;
      const TypePair& type = types_[object.type];
      Need& need = needs[object.start[0]];
      for (size_t side = 0; side < 2; ++side)
        need.size.at(side) = std::max(need.size.at(side), object.count * type.size.at(side));
      need.alignment = std::max(need.alignment, type.alignment[1]);
    }
  }
  Address old_end;
  Address next = kMovedObjects.start;
  for (const auto& [start, need] : needs) {
    const uint64_t gap = start > old_end ? start - old_end : 0;
    next = next + (gap > kLargestGap ? kLargestGap + gap % kPageSize : gap);
    next = Address((next.value() + need.alignment - 1) / need.alignment * need.alignment);
    places_[start] = next;
    next = next + need.size[1];
    old_end = start + need.size[0];
    if (next > kMovedObjects.end) fail("its converted data needs more addresses than there are");
  }
}

std::string LayoutConverter::convert(const CallPair& call, ConvertedCall& converted) {
  LayoutMap map(types_);
  for (TypedObject object : std::exchange(converted.found.objects, {})) {
    const auto place = places_.find(object.start[0]);
    if (place != places_.end() && types_[object.type].is_changed) object.start[1] = place->second;
    map.add(object);
  }
  if (std::string obstacle = check_conversion(map, converted.baseline); !obstacle.empty())
    return obstacle;
  const auto read = [&](Address byte) { return converted.baseline.byte_at(byte); };
  for (const TypedObject* argument : map.objects_in(0, page_range(Address()))) {
    const auto pointer = map.pointer_at(*argument, 0, argument->start[0]);
    if (!pointer) continue;
    const ConvertedValue value = map.convert(*pointer, 0, read);
    if (!value.bits) return fmt::format("`{}` {}", argument->name, value.problem);
    call[1]->call.registers.general.at(argument->start[0].value() / kWord) = *value.bits;
  }
  call[1]->call.buffers.clear();
  const Subject* recorded = call[0];
  converted.memory.emplace(std::move(map), [this, recorded](Address page) -> std::optional<Page> {
    for (const NeededPage& needed : recorded->checked.pages) {
      if (needed.fetched.address != page || baseline_.build().is_own(page)) continue;
      Page at_entry = needed.fetched;
      at_entry.bytes = needed.at_entry;
      return at_entry;
    }
    return changed_.build().unconverted_page(recorded->call, page);
  });
  return "";
}

std::string LayoutConverter::audit(const Subject& call, ConvertedCall& converted,
                                   Sandbox& sandbox) {
  PatchedMemory& build = changed_.build();
  ConvertedMemory& memory = *converted.memory;
  const CallEffects effects = observe_effects(sandbox, build, function_, call, false);
  if (!effects.is_whole && !effects.has_failed) return "it is too long to trace in the new build";
  for (const auto& [page, use] : effects.pages) {
    if (use.input.none() || build.is_own(page)) continue;
    const auto missing = use.input & memory.bytes_without_value(page);
    const auto recorded = converted.baseline.pages.find(page);
    const auto unshared = use.input & use.read_by_build &
                          (recorded != converted.baseline.pages.end() ? ~recorded->second.read
                                                                      : ~std::bitset<kPageSize>());
    const bool is_writable = (memory.page_at(page).value_or(Page()).protection & PROT_WRITE) != 0;
    for (uint64_t offset = 0; offset < kPageSize; ++offset) {
      if (missing[offset])
        return "the new build reads " + memory.describe_byte_without_value(page + offset);
      if (unshared[offset] && is_writable && memory.map().object_at(1, page + offset) == nullptr) {
        const std::string& doubt = converted.found.doubt;
        return "the builds read different bytes of memory that was not converted" +
               (doubt.empty() ? ", since no typed pointer leads to it" : ": " + doubt);
      }
    }
  }
  return "";
}

void LayoutConverter::refuse(Subject& call, const std::string& reason) {
  call.checked.verdict = {Status::kNotCaptured, reason};
  ++refusals_[reason];
}

void LayoutConverter::note_converted(PairId type) {
  if (!types_[type].is_changed || !converted_types_.insert(type).second) return;
  if (types_[type].kind == TypePair::Kind::kArray) note_converted(types_[type].target);
  for (const MemberPair& member : types_[type].members) note_converted(member.type);
}

void LayoutConverter::check(const std::vector<CallPair>& calls,
                            const std::function<void()>& on_call) {
  Sandbox baseline_sandbox;
  for (const CallPair& call : calls) {
    ConvertedCall& converted = calls_[call[0]->call.id];
    converted.baseline =
        observe_effects(baseline_sandbox, baseline_.build(), function_, *call[0], true);
    const std::vector<TypedObject> roots = roots_of(call[0]->call);
    add_register_page(call[0]->call, roots, converted.baseline);
    converted.found =
        converted.baseline.is_whole
            ? find_objects(types_, roots, converted.baseline)
            : FoundObjects{.obstacle = "it is too long to trace, so its objects are unknown"};
  }
  place_moved_objects();
  for (const CallPair& call : calls) {
    ConvertedCall& converted = calls_.at(call[0]->call.id);
    const std::string obstacle =
        converted.found.obstacle.empty() ? convert(call, converted) : converted.found.obstacle;
    call[1]->checked.verdict = {Status::kUnchecked};
    if (!obstacle.empty()) refuse(*call[1], obstacle);
  }
  changed_.drop_failed_calls();
  const std::vector<Subject*> tried = changed_.subjects();
  changed_.check(on_call);
  Sandbox sandbox;
  for (Subject* call : tried) {
    ConvertedCall& converted = calls_.at(call->call.id);
    Verdict& verdict = call->checked.verdict;
    if (const std::string obstacle = audit(*call, converted, sandbox); !obstacle.empty()) {
      refuse(*call, obstacle);
    } else if (shows_wrong_code(verdict.status) && !converted.found.doubt.empty()) {
      verdict = {Status::kNotCaptured, doubtful_failures_[call->call.id] =
                                           with_doubt(verdict.detail, converted.found.doubt)};
    } else {
      for (const TypedObject* object : converted.memory->map().objects_in(0, kAllAddresses)) {
        const auto page = converted.baseline.pages.lower_bound(object->start[0].page());
        if (page != converted.baseline.pages.end() &&
            page->first < converted.memory->map().range_of(*object, 0).end)
          note_converted(object->type);
      }
    }
  }
  for (auto& [id, converted] : calls_) converted.baseline = {};
  changed_.drop_failed_calls();
}

RestoredEffects LayoutConverter::restore(const Call& call, const CallEffects& baseline,
                                         CallEffects changed) {
  ConvertedCall& converted = calls_.at(call.id);
  Parameter result = function_.signature->result;
  result.name = "return";
  if (result.is_indirect) result.pieces = {{Place::kRegister, kRax, kWord}};
  RestoredEffects restored = restore_layout(
      *converted.memory, parts_of(result, types_.result, call), baseline, std::move(changed));
  if (!converted.found.doubt.empty()) restored.doubt = converted.found.doubt;
  return restored;
}

std::map<Address, Address> LayoutConverter::recorded_lines(const Subject& call) const {
  std::map<Address, Address> lines;
  const auto converted = calls_.find(call.call.id);
  if (converted == calls_.end() || !converted->second.memory) return lines;
  const LayoutMap& map = converted->second.memory->map();
  const auto line_of = [](Address byte) { return Address(byte.value() / kLineSize * kLineSize); };
  for (const Line& line : call.footprint.lines) {
    const AddressRange range{line.address, line.address + kLineSize};
    for (const TypedObject* object : map.objects_in(1, range)) {
      if (line.is_code || !map.type_of(*object).is_changed) continue;
      lines[line.address] = line_of(object->start[0]);
      map.for_each_leaf(*object, 1, range, [&](const Leaf& leaf) {
        if (leaf.kind == Leaf::Kind::kAdded) return;
        const Address first = std::max(leaf.start[1], range.start);
        lines[line.address] = line_of(leaf.start[0] + (first - leaf.start[1]));
      });
    }
  }
  return lines;
}

}  // namespace microflow
