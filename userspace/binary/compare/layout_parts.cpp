#include "binary/compare/layout_parts.h"

#include <fmt/core.h>

#include <algorithm>

#include "binary/dwarf/type_reader.h"

namespace microflow {
namespace {

constexpr int kMaxPartDepth = 16;

// GCC describes a pointer to a member function as a struct.
bool is_member_function_pointer(const Die& type) {
  Dwarf_Die first;
  return type.name().empty() && dwarf_child(type.raw(), &first) == 0 &&
         Die(first).name() == "__pfn";
}

std::optional<uint64_t> bound_of(const Die& dimension) {
  if (const auto count = dimension.number(DW_AT_count)) return count;
  const auto last = dimension.number(DW_AT_upper_bound);
  return last ? std::optional(*last + 1) : std::nullopt;
}

void collect_fields(const LayoutIndex& index, const Die& type, const LayoutField& outer, int depth,
                    std::vector<LayoutField>& fields) {
  for (const Die& die : type.children()) {
    if (!die.is_field()) continue;
    LayoutField field{.key = std::string(die.name()),
                      .die = die,
                      .type = index.complete(die.type()),
                      .is_in_union = outer.is_in_union || type.tag() == DW_TAG_union_type};
    const auto bits =
        die.number(DW_AT_virtuality).value_or(0) == 0 ? bit_offset_of(die) : std::nullopt;
    if (bits) field.bit_offset = outer.bit_offset.value_or(0) + *bits;
    // clang describes a bit-field that fills its type as a plain member.
    field.bit_size = die.number(DW_AT_bit_size).value_or(0);
    if (field.bit_size == 8 * field.type.number(DW_AT_byte_size).value_or(0)) field.bit_size = 0;
    if (die.tag() == DW_TAG_inheritance) {
      field.role = LayoutField::Role::kBase;
      field.key = portable_spelling(field.type.name());
    } else if (field.key.starts_with("_vptr") && die.flag(DW_AT_artificial)) {
      field.role = LayoutField::Role::kVtablePointer;
      field.key.clear();
    } else if (field.key.empty() && field.type.is_class() && field.type.name().empty()) {
      if (depth < kMaxPartDepth) collect_fields(index, field.type, field, depth + 1, fields);
      continue;
    }
    fields.push_back(std::move(field));
  }
}

}  // namespace

LayoutKind layout_kind(const Die& type) {
  switch (type.tag()) {
    case DW_TAG_base_type: return LayoutKind::kScalar;
    case DW_TAG_enumeration_type: return LayoutKind::kEnum;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type: return LayoutKind::kPointer;
    case DW_TAG_ptr_to_member_type: return LayoutKind::kMemberPointer;
    case DW_TAG_array_type: return LayoutKind::kArray;
    case DW_TAG_subroutine_type: return LayoutKind::kFunction;
    default:
      if (!type.is_class()) return LayoutKind::kUnknown;
      return is_member_function_pointer(type) ? LayoutKind::kMemberPointer : LayoutKind::kClass;
  }
}

std::pair<uint64_t, uint64_t> scalar_format(const Die& type) {
  uint64_t encoding = type.number(DW_AT_encoding).value_or(0);
  if (encoding == DW_ATE_signed_char) encoding = DW_ATE_signed;
  if (encoding == DW_ATE_unsigned_char || encoding == DW_ATE_UTF) encoding = DW_ATE_unsigned;
  // Only the name distinguishes __float128 from long double.
  if (encoding == DW_ATE_float && type.name().ends_with("128")) encoding = DW_ATE_hi_user;
  return {encoding, type.number(DW_AT_byte_size).value_or(0)};
}

ArrayShape array_shape(const Die& type) {
  ArrayShape shape{.element = type};
  for (int step = 0; step < kMaxPartDepth && shape.element.tag() == DW_TAG_array_type; ++step) {
    for (const Die& dimension : shape.element.children()) {
      if (dimension.tag() == DW_TAG_subrange_type) shape.bounds.push_back(bound_of(dimension));
    }
    shape.element = shape.element.type().peeled();
  }
  return shape;
}

std::string layout_text(const Die& type, int depth) {
  const Die die = type.peeled();
  if (depth > kMaxPartDepth) return "?";
  if (die.tag() == DW_TAG_pointer_type) return layout_text(die.type(), depth + 1) + "*";
  if (die.tag() != DW_TAG_array_type) return (die.name().empty() ? type : die).type_name();
  const ArrayShape shape = array_shape(die);
  std::string text = layout_text(shape.element, depth + 1);
  for (const auto& bound : shape.bounds) text += bound ? fmt::format("[{}]", *bound) : "[]";
  return text;
}

std::string LayoutField::label() const {
  if (role == Role::kVtablePointer) return "the vtable pointer";
  return role == Role::kBase ? fmt::format("base class `{}`", type.name())
                             : fmt::format("member `{}`", die.name());
}

std::string LayoutField::offset_text() const {
  if (!bit_offset) return "(virtual)";
  return bit_size == 0 ? std::to_string(*bit_offset / 8)
                       : fmt::format("{} (bit {})", *bit_offset / 8, *bit_offset % 8);
}

std::vector<LayoutField> layout_fields(const LayoutIndex& index, const Die& type) {
  std::vector<LayoutField> fields;
  collect_fields(index, type, {}, 0, fields);
  return fields;
}

bool holds_no_data(const LayoutIndex& index, const Die& type, int depth) {
  if (!type.is_class() || type.has_own(DW_AT_declaration) || depth > kMaxPartDepth) return false;
  return std::ranges::all_of(type.children(), [&](const Die& child) {
    return !child.is_field() || holds_no_data(index, index.complete(child.type()), depth + 1);
  });
}

bool is_polymorphic(const LayoutIndex& index, const Die& type, int depth) {
  if (type.has_own(DW_AT_containing_type)) return true;
  return depth < kMaxPartDepth && std::ranges::any_of(type.children(), [&](const Die& child) {
           return child.number(DW_AT_virtuality).value_or(0) != 0 ||
                  (child.tag() == DW_TAG_inheritance &&
                   is_polymorphic(index, index.complete(child.type()), depth + 1));
         });
}

std::vector<VirtualSlot> virtual_slots(const Die& type) {
  std::vector<VirtualSlot> slots;
  for (const Die& child : type.children()) {
    if (!child.has_own(DW_AT_vtable_elem_location) || child.name().starts_with('~')) continue;
    auto location = child.attribute(DW_AT_vtable_elem_location);
    Dwarf_Op* steps = nullptr;
    size_t count = 0;
    if (location && dwarf_getlocation(&*location, &steps, &count) == 0 && count == 1 &&
        steps->atom == DW_OP_constu) {
      slots.push_back({child, steps->number});
    }
  }
  return slots;
}

}  // namespace microflow
