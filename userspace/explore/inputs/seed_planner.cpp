#include "explore/inputs/seed_planner.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "explore/inputs/call_editor.h"

namespace microflow {
namespace {

// Strings and allocators often keep a header just before the pointer.
constexpr uint64_t kRoomBefore = 64;
constexpr uint64_t kMostRecordsInBuffer = 4;
// The initial length of a buffer. Solved inputs resemble their seed, and short ones are easier to
// read.
constexpr uint64_t kFirstLength = 8;
constexpr int kDeepestType = 32;

bool is_integer(const Type& type) {
  return type.kind == TypeKind::kSigned || type.kind == TypeKind::kUnsigned;
}
bool is_number(const Type& type) {
  return type.kind >= TypeKind::kSigned && type.kind <= TypeKind::kEnum;
}

struct Pointer {
  std::string name;
  ValueLocation location;
  const Type* target = nullptr;
  int depth = 1;
  bool can_be_null = true;
  std::optional<size_t> parameter;  // its index, if the pointer is itself a parameter
  const Type* sequence = nullptr;   // the container's type, if this is a container's data pointer
};

class SeedPlanner {
 public:
  SeedPlanner(const InputPlan& plan, Seed& seed, Program& program, SymbolMap& symbols, Terms& terms)
      : plan_(plan),
        seed_(seed),
        call_(seed.call),
        program_(program),
        symbols_(symbols),
        terms_(terms) {}

  void run() {
    for (Buffer& buffer : call_.buffers) buffer.at_exit.reset();
    list_parameters();
    if (plan_.types.result.is_indirect && !program_.is_recorded)
      call_.registers.general[kRdi] = allocate().value_or(Address()).value();
    for (size_t index = 0; index < parameters_.size(); ++index) add_parameter(index);
    for (const Global& global : plan_.globals) add_global(global);
    // Breadth first, so that the limits leave out what is farthest from the arguments.
    for (; !pending_.empty(); pending_.pop_front()) follow(Pointer(pending_.front()));
  }

 private:
  void list_parameters() {
    parameters_ = plan_.types.parameters;
    for (size_t index = 0; !program_.function.signature && index < kArgumentRegisters.size();
         ++index) {
      if ((program_.function.unseen_registers & mask_of(kArgumentRegisters.at(index))) == 0)
        parameters_.push_back({fmt::format("arg{}", index),
                               0,
                               {{Place::kRegister, kArgumentRegisters.at(index), kWord}}});
    }
    number_variables_.resize(parameters_.size());
  }

  void add_parameter(size_t index) {
    static const Type kUntypedNumber{TypeKind::kSigned, "", kWord};
    const Parameter& parameter = parameters_[index];
    const Type& type =
        program_.function.signature ? plan_.types.type(parameter.type) : kUntypedNumber;
    const size_t first = seed_.variables.size();
    if (parameter.is_indirect) {
      pending_.push_back({parameter.name, {&parameter}, &type, 1, false});
    } else if (plan_.untyped_pointers.contains(parameter.name) || type.kind == TypeKind::kPointer) {
      pending_.push_back(
          {parameter.name, {&parameter}, &plan_.types.type(type.target), 1, true, index});
    } else {
      add_value(parameter.name, {&parameter}, type, 0, 0);
    }
    if (!is_number(type) || seed_.variables.size() != first + 1) return;
    seed_.variables.back().fills_register = seed_.variables.back().place == Place::kRegister;
    if (is_integer(type)) number_variables_[index] = first;
  }

  void add_global(const Global& global) {
    const uint64_t size = global.range.size();
    const ValueLocation location{nullptr, global.range.start.value()};
    editor_.cover({global.range.start, global.range.start + std::min(size, kLargestBuffer)});
    if (global.type != Signature::kVoid)
      return add_value(global.name, location, plan_.types.type(global.type), 0, 0);
    if (size <= kWord && std::has_single_bit(size))
      return add_number(global.name, location, {TypeKind::kSigned, "", size});
    add_elements(global.name, location, kByte, size, 0, 0);
  }

  void leave_unvaried(const Variable& at, uint64_t size, const std::string& why) {
    if (at.place == Place::kStack)
      seed_.unvaried.emplace_back(AddressRange{Address(at.where), Address(at.where + size)}, why);
  }

  void add_variable(Variable variable, uint64_t value, uint64_t size, uint64_t most) {
    variable.term = terms_.variable(seed_.variables.size(), 8 * size, std::max(most, value));
    seed_.variables.push_back(std::move(variable));
    seed_.input.push_back(value);
  }

  void add_number(const std::string& name, ValueLocation location, const Type& type) {
    if (type.size > kWord || !std::has_single_bit(type.size))
      return add_bytes(name, location, 0, std::min(type.size, kLargestBuffer));
    auto variable = editor_.locate(location, type.size);
    const auto value = variable ? editor_.value_at(*variable, type.size) : std::nullopt;
    if (!value || !editor_.claim(*variable, type.size)) return;
    if (seed_.variables.size() == kMostVariables) {
      return leave_unvaried(
          *variable, type.size,
          fmt::format("it reads more than the {} inputs that can be varied", kMostVariables));
    }
    const TypeKind stored =
        type.kind == TypeKind::kEnum ? plan_.types.type(type.target).kind : type.kind;
    variable->name = name;
    variable->kind = type.kind;
    variable->is_text = type.kind == TypeKind::kChar || &type == &kByte;
    variable->is_signed = stored == TypeKind::kSigned || stored == TypeKind::kChar;
    if (!type.enumerators.empty()) variable->enumerators = &type.enumerators;
    add_variable(*variable, *value, type.size, type.kind == TypeKind::kBool ? 1 : ~0ULL);
    if (!type.enumerators.empty()) bound_enum(type);
  }

  // Restricts the last variable to the enumerators. The recorded value is allowed too, even if it
  // is not one of them.
  void bound_enum(const Type& type) {
    const Term* term = seed_.variables.back().term;
    if (!program_.is_recorded)
      seed_.input.back() = type.enumerators.front().value & ones(term->width);
    const Term* is_valid = terms_.binary(Op::kEqual, term, seed_.input.back());
    for (const Enumerator& each : type.enumerators)
      is_valid = terms_.binary(Op::kOr, is_valid, terms_.binary(Op::kEqual, term, each.value));
    seed_.assumptions.push_back(is_valid);
  }

  void add_bytes(const std::string& name, ValueLocation location, uint64_t first, uint64_t end) {
    for (uint64_t index = first; index < end; ++index)
      add_number(fmt::format("{}.byte{}", name, index - first), location + index, kByte);
  }

  void add_elements(const std::string& name, ValueLocation location, const Type& element,
                    uint64_t count, int depth, int nesting) {
    for (uint64_t index = 0;
         index < count && element.size > 0 && index * element.size < kLargestBuffer; ++index)
      add_value(fmt::format("{}[{}]", name, index), location + index * element.size, element, depth,
                nesting + 1);
  }

  // `prefix` ends in . or ->.
  void add_members(const std::string& prefix, ValueLocation location, const Type& type, int depth,
                   int nesting) {
    for (const Member& member : type.members) {
      const Type& inner = plan_.types.type(member.type);
      if (member.bit_size != 0) {
        add_bytes(prefix + member.name, location, member.offset(),
                  (member.bit_offset + std::min(member.bit_size, 128U) + 7) / 8);
      } else if (member.name.empty() && nesting < kDeepestType) {
        add_members(prefix, location + member.offset(), inner, depth, nesting + 1);
      } else {
        add_value(prefix + member.name, location + member.offset(), inner, depth, nesting + 1);
      }
    }
  }

  void add_value(const std::string& name, ValueLocation location, const Type& type, int depth,
                 int nesting) {
    // Types share their parts, so a small signature can describe a huge value.
    if (nesting > kDeepestType || ++values_seen_ > 8 * kMostVariables) return;
    const Type& target = plan_.types.type(type.target);
    switch (type.kind) {
      case TypeKind::kOpaque: return;
      case TypeKind::kStruct: return add_members(name + '.', location, type, depth, nesting);
      case TypeKind::kArray:
        return add_elements(name, location, target, type.count, depth, nesting);
      case TypeKind::kPointer:
      case TypeKind::kReference:
        return pending_.push_back(
            {name, location, &target, depth + 1, type.kind == TypeKind::kPointer});
      case TypeKind::kSequence:
        return pending_.push_back(
            {name, location + type.sequence.data_offset, &target, depth + 1, false, {}, &type});
      default: return add_number(name, location, type);
    }
  }

  std::optional<Address> allocate() {
    if (buffers_made_ == kMostBuffers) return std::nullopt;
    return kMadeUpBuffers + buffers_made_++ * kBufferSlotSize + kRoomBefore;
  }

  std::vector<size_t> numbers_beside(const Pointer& pointer) const {
    std::vector<size_t> variables;
    for (const size_t step : {1, -1}) {
      const size_t index = pointer.parameter.value_or(parameters_.size() + 1) + step;
      if (index < parameters_.size() && number_variables_[index])
        variables.push_back(*number_variables_[index]);
    }
    return variables;
  }

  // The word that holds a sequence's length or its end.
  std::optional<Variable> extent_of(const Pointer& pointer) {
    const auto& [data_offset, count_offset, end_offset] = pointer.sequence->sequence;
    if (!count_offset && !end_offset) return std::nullopt;
    return editor_.locate(
        pointer.location + (count_offset.value_or(end_offset.value_or(0)) - data_offset), kWord);
  }

  uint64_t wanted_count(const Pointer& pointer, const Type& element, Address start) {
    if (pointer.sequence != nullptr) {
      const auto extent = extent_of(pointer);
      if (!extent) return pointer.sequence->count;
      const uint64_t value = editor_.value_at(*extent, kWord).value_or(0);
      if (program_.is_recorded)
        return pointer.sequence->sequence.count_offset ? value
                                                       : (value - start.value()) / element.size;
    }
    const auto named = plan_.element_counts.find(pointer.name);
    uint64_t count =
        named != plan_.element_counts.end() ? named->second : plan_.element_counts.at("");
    const std::vector<size_t> beside = numbers_beside(pointer);
    const bool has_length =
        pointer.sequence != nullptr || std::ranges::any_of(beside, [&](size_t each) {
          return sounds_like_length(seed_.variables[each].name);
        });
    if (named == plan_.element_counts.end()) {
      if (!pointer.can_be_null && pointer.sequence == nullptr) return 1;
      if (!is_number(element))
        count = has_length && !program_.is_recorded ? kMostRecordsInBuffer : 1;
    }
    for (const size_t each : beside) {
      if (is_number(element) && seed_.input[each] <= kMostElements)
        count = std::max(count, seed_.input[each]);
    }
    return count;
  }

  // In a recorded process, a buffer of unknown length ends where something else is known to begin.
  uint64_t room_at(Address start) {
    uint64_t room = kLargestBuffer;
    if (const auto global = symbols_.global_at(start))
      room = std::min(room, global->range.end - start);
    for (const Pointer& other : pending_) {
      const auto at = editor_.locate(other.location, kWord);
      const uint64_t value = at ? editor_.value_at(*at, kWord).value_or(0) : 0;
      if (value > start.value()) room = std::min(room, value - start.value());
    }
    return room;
  }

  std::optional<Address> target_of(const Pointer& pointer) {
    const auto at = editor_.locate(pointer.location, kWord);
    const auto value = at ? editor_.value_at(*at, kWord) : std::nullopt;
    if (!value || !editor_.claim(*at, kWord)) return std::nullopt;
    if (seed_.nulls.contains(pointer.name)) {
      editor_.set_pointer(*at, 0);
      return std::nullopt;
    }
    const bool is_followed = pointer.depth <= kMostPointersFollowed &&
                             (pointer.parameter || pointer.target->kind != TypeKind::kOpaque);
    if (program_.is_recorded || *value != 0)
      return is_followed && *value != 0 ? std::optional(Address(*value)) : std::nullopt;
    const auto start = is_followed ? allocate() : std::nullopt;
    if (start) editor_.set_pointer(*at, start->value());
    if (!start)
      leave_unvaried(*at, kWord,
                     pointer.name + " is left null: it is untyped, or too far from the arguments");
    return start;
  }

  void add_sequence_length(const Pointer& pointer, const InputArea& region) {
    auto extent = extent_of(pointer);
    if (!extent || !editor_.claim(*extent, kWord)) return;
    extent->name = pointer.name + ".size()";
    if (!pointer.sequence->sequence.count_offset) {
      extent->base = region.range.start.value();
      extent->scale = region.element_size;
    }
    const uint64_t stored = editor_.value_at(*extent, kWord).value_or(0);
    if (!program_.is_recorded || stored == extent->base + extent->scale * region.count())
      add_variable(*extent,
                   program_.is_recorded ? region.count() : std::min(region.count(), kFirstLength),
                   kWord, region.count());
  }

  // Untyped memory may hold pointers, which have to stay as they are.
  void claim_pointers_in(AddressRange range) {
    for (uint64_t word = (range.start.value() + kWord - 1) / kWord * kWord;
         word < range.end.value(); word += kWord) {
      if (program_.holds(Address(editor_.value_at({.where = word}, kWord).value_or(0))))
        editor_.claim({.where = word}, kWord);
    }
  }

  void add_contents(const Pointer& pointer, const Type& element, InputArea& region) {
    const ValueLocation location{nullptr, region.range.start.value()};
    // Keep a C string's terminating zero out of the inputs, so that it stays terminated.
    const bool needs_end = (region.is_text || &element == &kByte) && pointer.sequence == nullptr &&
                           region.count() > 1 &&
                           std::ranges::none_of(region.lengths, [&](size_t each) {
                             return sounds_like_length(seed_.variables[each].name);
                           });
    if (needs_end && editor_.byte_at(region.range.end - 1) == 0)
      editor_.claim({.where = region.range.end.value() - 1}, 1);
    if (&element == &kByte) claim_pointers_in(region.range);
    region.first_variable = seed_.variables.size();
    if (region.count() > 1 || pointer.sequence != nullptr ||
        (pointer.can_be_null && is_number(element))) {
      add_elements(pointer.name, location, element, region.count(), pointer.depth, 0);
    } else if (pointer.can_be_null && element.kind == TypeKind::kStruct) {
      add_members(pointer.name + "->", location, element, pointer.depth, 0);
    } else {
      add_value(pointer.can_be_null ? fmt::format("(*{})", pointer.name) : pointer.name, location,
                element, pointer.depth, 0);
    }
    region.end_variable = seed_.variables.size();
  }

  void follow(const Pointer& pointer) {
    const auto start = target_of(pointer);
    if (!start) return;
    const Type& element = pointer.target->kind == TypeKind::kOpaque || pointer.target->size == 0
                              ? kByte
                              : *pointer.target;
    const bool is_ours = *start - kMadeUpBuffers < kMostBuffers * kBufferSlotSize;
    const uint64_t wanted = std::min(wanted_count(pointer, element, *start), kMostElements);
    const uint64_t room = is_ours || wanted == 1 ? kLargestBuffer : room_at(*start);
    const uint64_t count =
        editor_.cover({*start, *start + std::min(wanted, room / element.size) * element.size}) /
        element.size;
    const Address end = *start + count * element.size;
    InputArea region{pointer.name, {*start, end}, element.size, is_number(element)};
    region.is_text = element.kind == TypeKind::kChar;
    region.can_be_null = pointer.can_be_null;
    region.beyond = {end, end + (is_ours ? kBufferSlotSize / 2 : kRoomBefore)};
    region.is_cut_short =
        is_ours || (region.holds_numbers && count == wanted && pointer.sequence == nullptr &&
                    pointer.can_be_null && room >= region.beyond.end - *start);
    for (const size_t each : numbers_beside(pointer)) {
      if (seed_.input[each] > count) continue;
      region.lengths.push_back(each);
      if (!program_.is_recorded && region.holds_numbers &&
          sounds_like_length(seed_.variables[each].name))
        seed_.input[each] = std::min(count, kFirstLength);
    }
    add_contents(pointer, element, region);
    if (pointer.sequence != nullptr) add_sequence_length(pointer, region);
    if (count > 0) seed_.regions.push_back(std::move(region));
  }

  static inline const Type kByte{TypeKind::kUnsigned, "", 1};

  const InputPlan& plan_;
  Seed& seed_;
  Call& call_;
  Program& program_;
  SymbolMap& symbols_;
  Terms& terms_;
  CallEditor editor_{call_, program_};
  std::vector<Parameter> parameters_;
  std::vector<std::optional<size_t>> number_variables_;  // by parameter
  std::deque<Pointer> pending_;
  uint64_t buffers_made_ = 0;
  size_t values_seen_ = 0;
};

}  // namespace

Seed plan_seed(const InputPlan& plan, Call call, std::set<std::string> nulls, Program& program,
               SymbolMap& symbols, Terms& terms) {
  Seed seed{.call = std::move(call), .nulls = std::move(nulls)};
  SeedPlanner(plan, seed, program, symbols, terms).run();
  return seed;
}

}  // namespace microflow
