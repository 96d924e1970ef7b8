#include "binary/dwarf/abi.h"

#include <algorithm>

namespace microflow {
namespace {

constexpr size_t kVectorArguments = 8;
constexpr uint64_t kLargestInRegisters = 16;
constexpr int kMaxDepth = 24;

// How many parameters the method has, if the first is a reference to its own class. Otherwise 0.
size_t parameters_from_own_reference(const Die& method, const Die& type) {
  std::vector<Die> parameters = method.children();
  std::erase_if(parameters, [](const Die& each) {
    return each.tag() != DW_TAG_formal_parameter || each.flag(DW_AT_artificial);
  });
  if (parameters.empty()) return 0;
  const Die reference = parameters.front().type().peeled();
  const bool is_own = (reference.tag() == DW_TAG_reference_type ||
                       reference.tag() == DW_TAG_rvalue_reference_type) &&
                      reference.type().peeled().name() == type.name();
  return is_own ? parameters.size() : 0;
}

bool is_constructor(const Die& method, const Die& type) {
  return method.name() == type.name().substr(0, type.name().find('<'));
}

bool is_move_assignment(const Die& method, const Die& type) {
  return method.name() == "operator=" && !method.flag(DW_AT_artificial) &&
         parameters_from_own_reference(method, type) == 1 &&
         method.children().back().type().peeled().tag() == DW_TAG_rvalue_reference_type;
}

// A constructor such as `T(const T&, int)` is a copy constructor if its other parameters have
// defaults, which DWARF does not say.
bool may_hide_copy_constructor(const Die& type) {
  if (!type.is_class() || type.has_own(DW_AT_calling_convention)) return false;
  return std::ranges::any_of(type.children(), [&](const Die& child) {
    return is_constructor(child, type) && parameters_from_own_reference(child, type) > 1;
  });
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
  bool has_move_assignment = false;  // which deletes the implicit copy constructor
  for (const Die& child : type.children()) {
    if (child.number(DW_AT_virtuality).value_or(0) != 0) return true;
    if (child.is_field() && goes_by_reference(child.type(), depth + 1)) return true;
    if (child.tag() != DW_TAG_subprogram) continue;
    const bool is_copier =
        is_constructor(child, type) && parameters_from_own_reference(child, type) == 1;
    has_move_assignment |= is_move_assignment(child, type);
    if ((is_copier || child.name().starts_with('~')) && is_written_by_user(child)) return true;
    copiers += is_copier ? 1 : 0;
    deleted += is_copier && child.flag(DW_AT_deleted) ? 1 : 0;
  }
  return (copiers > 0 || has_move_assignment) && deleted == copiers;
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
  if (type.tag() == DW_TAG_array_type && !is_simd_vector(type)) {
    const uint64_t step = std::max<uint64_t>(size_of(types_.complete(type.type())), 1);
    for (uint64_t at = 0; at < std::min(size, kLargestInRegisters); at += step) {
      if (!merge_into(classes, type.type(), offset + at, depth + 1)) return false;
    }
    return true;
  }
  const auto encoding = type.number(DW_AT_encoding).value_or(0);
  const bool is_float = encoding == DW_ATE_float || encoding == DW_ATE_decimal_float;
  if (offset % types_.alignment_of(type) != 0) {
    merge(offset, size, Class::kMemory);
  } else if (is_float && type.name() == "long double") {
    merge(offset, size, Class::kX87);
  } else if (is_float || is_simd_vector(type)) {
    merge(offset, std::min(size, kWord), Class::kSse);
    if (size > kWord) merge(offset + kWord, size - kWord, Class::kSseUp);
  } else {
    merge(offset, size, encoding == DW_ATE_complex_float ? Class::kSse : Class::kInteger);
  }
  return true;
}

std::optional<ArgumentPlacer::Classes> ArgumentPlacer::classify(const Die& type, uint64_t size) {
  if (size <= kLargestInRegisters && may_hide_copy_constructor(types_.complete(type)))
    return std::nullopt;
  // Wider vectors go in registers or on the stack, depending on the compiler's flags.
  if (size > kLargestInRegisters && size <= 64 && types_.alignment_of(type) == size &&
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
  // A complex long double is returned on the x87 stack.
  if (is_lost_ ||
      (type.peeled().number(DW_AT_encoding) == DW_ATE_complex_float && size > kLargestInRegisters))
    return;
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
    // Before version 18, clang splits an __int128 between r9 and the stack, or aligns it less.
    is_lost_ = count(Class::kInteger) == 2 && type.peeled().tag() == DW_TAG_base_type &&
               type.unit().text(DW_AT_producer).find("clang") != std::string_view::npos;
    if (is_lost_) return;
    const uint64_t alignment =
        parameter.is_indirect ? kWord : std::max(kWord, types_.alignment_of(type));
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
