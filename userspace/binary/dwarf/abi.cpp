#include "binary/dwarf/abi.h"

#include <algorithm>

namespace microflow {
namespace {

constexpr size_t kVectorArguments = 8;
constexpr uint64_t kLargestInRegisters = 16;
constexpr int kMaxDepth = 24;

uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

bool is_vector(const Die& type) {
  return type.tag() == DW_TAG_array_type && type.flag(DW_AT_GNU_vector);
}

uint64_t size_of(const Die& type) {
  Dwarf_Word size = 0;
  // A type for which DWARF gives no size is some kind of pointer.
  if (type && dwarf_aggregate_size(type.raw(), &size) == 0) return size;
  if (type.tag() == DW_TAG_array_type) return 0;
  const bool is_method = type.tag() == DW_TAG_ptr_to_member_type &&
                         type.type().peeled().tag() == DW_TAG_subroutine_type;
  return is_method ? 2 * kWord : kWord;
}

bool is_copy_or_move_constructor(const Die& method, const Die& type) {
  const std::string_view class_name = type.name().substr(0, type.name().find('<'));
  if (method.name() != class_name) return false;
  std::vector<Die> parameters = method.children();
  std::erase_if(parameters, [](const Die& each) {
    return each.tag() != DW_TAG_formal_parameter || each.flag(DW_AT_artificial);
  });
  if (parameters.size() != 1) return false;
  const Die reference = parameters.front().type().peeled();
  return (reference.tag() == DW_TAG_reference_type ||
          reference.tag() == DW_TAG_rvalue_reference_type) &&
         reference.type().peeled().name() == type.name();
}

bool is_written_by_user(const Die& method) {
  return !method.flag(DW_AT_artificial) && !method.flag(DW_AT_deleted) &&
         method.number(DW_AT_defaulted) != DW_DEFAULTED_in_class;
}

}  // namespace

bool ArgumentPlacer::goes_by_reference(const Die& named, int depth) {
  const Die type = types_.complete(named);
  if (depth > kMaxDepth) return false;
  if (type.tag() == DW_TAG_array_type) return goes_by_reference(type.type(), depth + 1);
  if (!type.is_class()) return false;
  // Compilers omit a class's definition only if its constructors or its vtable are emitted
  // elsewhere.
  if (type.has_own(DW_AT_declaration)) return is_undescribed_string(type);
  if (const auto convention = type.number(DW_AT_calling_convention)) {
    return convention == DW_CC_pass_by_reference;
  }
  // GCC does not emit DW_AT_calling_convention, so apply the ABI's rule: a class is passed by
  // reference if it is not trivial to copy, move or destroy.
  size_t copiers = 0;
  size_t deleted = 0;
  for (const Die& child : type.children()) {
    if (child.number(DW_AT_virtuality).value_or(0) != 0) return true;
    if (child.is_field() && goes_by_reference(child.type(), depth + 1)) return true;
    if (child.tag() != DW_TAG_subprogram) continue;
    const bool is_copier = is_copy_or_move_constructor(child, type);
    if ((is_copier || child.name().starts_with('~')) && is_written_by_user(child)) return true;
    copiers += is_copier ? 1 : 0;
    deleted += is_copier && child.flag(DW_AT_deleted) ? 1 : 0;
  }
  return copiers > 0 && deleted == copiers;
}

uint64_t ArgumentPlacer::alignment_of(const Die& named, int depth) {
  const Die type = types_.complete(named);
  uint64_t alignment = std::clamp<uint64_t>(type.number(DW_AT_alignment).value_or(1), 1, kPageSize);
  if (depth > kMaxDepth) return alignment;
  if (type.tag() == DW_TAG_array_type && !is_vector(type))
    return alignment_of(type.type(), depth + 1);
  if (!type.is_class()) {
    const bool is_pair = type.number(DW_AT_encoding) == DW_ATE_complex_float ||
                         type.tag() == DW_TAG_ptr_to_member_type;
    return std::clamp<uint64_t>(size_of(type) / (is_pair ? 2 : 1), 1, kPageSize);
  }
  for (const Die& field : type.children()) {
    if (field.is_field()) alignment = std::max(alignment, alignment_of(field.type(), depth + 1));
  }
  // DWARF does not mark a packed struct, but a size that is not a multiple of the alignment reveals
  // one.
  while (alignment > 1 && size_of(type) % alignment != 0) alignment /= 2;
  return alignment;
}

// Merges the classes of a value at `offset` into `classes`. Returns false if DWARF does not
// describe the type well enough.
bool ArgumentPlacer::merge_into(Classes& classes, const Die& named, uint64_t offset, int depth) {
  const Die type = types_.complete(named);
  if (!type || depth > kMaxDepth || (type.is_class() && type.has_own(DW_AT_declaration))) {
    return false;
  }
  const auto merge = [&](uint64_t first, uint64_t size, Class kind) {
    for (uint64_t word = first / kWord; word < classes.size() && word * kWord < first + size;
         ++word) {
      classes[word] = std::max(classes[word], kind);
    }
  };
  const uint64_t size = size_of(type);
  if (type.is_class()) {
    return std::ranges::all_of(type.children(), [&](const Die& field) {
      if (!field.is_field()) return true;
      const uint64_t bit = offset * 8 + bit_offset_of(field).value_or(0);
      const auto width = field.number(DW_AT_bit_size);
      if (width) merge(bit / 8, (bit % 8 + *width + 7) / 8, Class::kInteger);
      return width || merge_into(classes, field.type(), bit / 8, depth + 1);
    });
  }
  if (type.tag() == DW_TAG_array_type && !is_vector(type)) {
    const uint64_t step = std::max<uint64_t>(size_of(types_.complete(type.type())), 1);
    for (uint64_t at = 0; at < std::min(size, kLargestInRegisters); at += step) {
      if (!merge_into(classes, type.type(), offset + at, depth + 1)) return false;
    }
    return true;
  }
  const auto encoding = type.number(DW_AT_encoding).value_or(0);
  const bool is_float = encoding == DW_ATE_float || encoding == DW_ATE_decimal_float;
  if (offset % alignment_of(type) != 0) {
    merge(offset, size, Class::kMemory);
  } else if (is_float && type.name() == "long double") {
    merge(offset, size, Class::kX87);
  } else if (is_float || is_vector(type)) {
    merge(offset, std::min(size, kWord), Class::kSse);
    if (size > kWord) merge(offset + kWord, size - kWord, Class::kSseUp);
  } else {
    merge(offset, size, encoding == DW_ATE_complex_float ? Class::kSse : Class::kInteger);
  }
  return true;
}

std::optional<ArgumentPlacer::Classes> ArgumentPlacer::classify(const Die& type, uint64_t size) {
  // Wider vectors go in registers or on the stack, depending on the compiler's flags.
  if (size > kLargestInRegisters && size <= 64 && alignment_of(type) == size &&
      !types_.complete(type).has_own(DW_AT_alignment)) {
    return std::nullopt;
  }
  if (size > kLargestInRegisters) return Classes{Class::kMemory};
  Classes classes(round_up(size, kWord) / kWord, Class::kNone);
  if (!merge_into(classes, type, 0, 0)) return std::nullopt;
  if (std::ranges::count(classes, Class::kMemory) > 0) return Classes{Class::kMemory};
  return classes;
}

void ArgumentPlacer::place_result(const Die& type, Parameter& result) {
  if (!type.peeled()) return;
  const uint64_t size = signature_.type(result.type).size;
  const auto classes = goes_by_reference(type) ? Classes{Class::kMemory} : classify(type, size);
  is_lost_ = !classes;
  if (is_lost_ || types_.complete(type).name() == "complex long double") return;
  size_t integers = 0;
  size_t vectors = 0;
  for (const Class kind : *classes) {
    if (kind == Class::kMemory) {
      result.is_indirect = true;
      registers_used_ = 1;
    }
    if (kind == Class::kInteger || kind == Class::kMemory) {
      result.pieces.push_back({Place::kRegister, integers++ == 0 ? kRax : kRdx, kWord});
    } else {
      result.pieces.push_back(kind == Class::kSse ? Piece{Place::kVector, vectors++, kWord}
                                                  : Piece{Place::kNowhere, 0, kWord});
    }
  }
}

void ArgumentPlacer::place(const Die& type, Parameter& parameter) {
  parameter.is_indirect = goes_by_reference(type);
  const uint64_t size = parameter.is_indirect ? kWord : signature_.type(parameter.type).size;
  const auto classes = parameter.is_indirect ? Classes{Class::kInteger} : classify(type, size);
  is_lost_ |= !classes;
  if (is_lost_) return;

  const auto count = [&](Class kind) {
    return static_cast<size_t>(std::ranges::count(*classes, kind));
  };
  if (count(Class::kMemory) + count(Class::kX87) > 0 ||
      registers_used_ + count(Class::kInteger) > kArgumentRegisters.size() ||
      vectors_used_ + count(Class::kSse) > kVectorArguments) {
    const uint64_t alignment = parameter.is_indirect ? kWord : std::max(kWord, alignment_of(type));
    const uint64_t offset = round_up(stack_used_, alignment);
    stack_used_ = offset + round_up(size, kWord);
    parameter.pieces = {{Place::kStack, kWord + offset, size}};
    return;
  }
  for (const Class kind : *classes) {
    if (kind == Class::kInteger) {
      parameter.pieces.push_back(
          {Place::kRegister, kArgumentRegisters.at(registers_used_++), kWord});
    } else if (kind == Class::kSse) {
      parameter.pieces.push_back({Place::kVector, vectors_used_++, kWord});
    } else if (kind == Class::kSseUp && !parameter.pieces.empty()) {
      parameter.pieces.back().size += kWord;
    } else {
      parameter.pieces.push_back({Place::kNowhere, 0, kWord});
    }
  }
  if (classes->empty()) parameter.pieces.push_back({Place::kNowhere, 0, 0});
}

}  // namespace microflow
