#include "binary/dwarf/type_reader.h"

#include <algorithm>

namespace microflow {
namespace {

// One pointer can lead to most of a program's types. Whatever exceeds these limits is cut off or
// treated as opaque.
constexpr size_t kMaxTypes = 2048;
constexpr size_t kMaxMembers = 256;
constexpr size_t kMaxEnumerators = 1024;
constexpr size_t kMaxTypeNameLength = 120;
constexpr int kMaxTypeDepth = 24;

TypeKind base_kind(const Die& die, uint64_t size) {
  switch (die.number(DW_AT_encoding).value_or(0)) {
    case DW_ATE_boolean: return TypeKind::kBool;
    case DW_ATE_float: return TypeKind::kFloat;
    case DW_ATE_signed: return TypeKind::kSigned;
    case DW_ATE_unsigned: return TypeKind::kUnsigned;
    // `signed char` and `unsigned char` are usually int8_t and uint8_t, so they count as integers.
    case DW_ATE_signed_char: return die.name() == "char" ? TypeKind::kChar : TypeKind::kSigned;
    case DW_ATE_unsigned_char: return die.name() == "char" ? TypeKind::kChar : TypeKind::kUnsigned;
    case DW_ATE_UTF: return size == 1 ? TypeKind::kChar : TypeKind::kUnsigned;
    default: return TypeKind::kOpaque;
  }
}

uint64_t element_count(const Die& dimension) {
  if (const auto count = dimension.number(DW_AT_count)) return *count;
  const auto last = dimension.number(DW_AT_upper_bound);
  return last ? *last + 1 : 0;
}

std::optional<uint64_t> fixed_span_extent(const Die& span) {
  for (const Die& child : span.children()) {
    if (child.tag() == DW_TAG_template_value_parameter) return child.number(DW_AT_const_value);
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> bit_offset_of(const Die& field) {
  if (const auto bits = field.number(DW_AT_data_bit_offset)) return bits;
  const auto bytes = field.has_own(DW_AT_data_member_location)
                         ? field.number(DW_AT_data_member_location)
                         : 0;  // union members have no location
  auto from_top = field.attribute(DW_AT_bit_offset);
  if (!bytes || !from_top) return bytes ? std::optional(*bytes * 8) : std::nullopt;
  // DW_AT_bit_offset, used before DWARF 5, counts from the most significant bit of the storage
  // unit.
  const uint64_t unit_size =
      field.number(DW_AT_byte_size)
          .value_or(field.type().peeled().number(DW_AT_byte_size).value_or(0));
  return (*bytes + unit_size) * 8 - field.number(DW_AT_bit_offset).value_or(0) -
         field.number(DW_AT_bit_size).value_or(0);
}

bool is_undescribed_string(const Die& type) {
  return type.has_own(DW_AT_declaration) && type.name().starts_with("basic_string<char,") &&
         type.name().ends_with(" std::allocator<char> >") &&
         qualified_name(type).starts_with("std::__cxx11::");
}

Die TypeReader::complete(const Die& type) {
  const Die die = type.peeled();
  if (!die.is_class() || !die.has_own(DW_AT_declaration) || is_undescribed_string(die)) return die;
  const auto [known, is_new] = definitions_.try_emplace(die.identity());
  if (is_new) known->second = debug_.definition_of(die);
  return known->second ? known->second : die;
}

TypeId TypeReader::add(Type type) {
  if (type.name.size() > kMaxTypeNameLength)
    type.name = type.name.substr(0, kMaxTypeNameLength) + "...";
  signature_.types.push_back(std::move(type));
  return signature_.types.size() - 1;
}

// Looks through base classes too. Returns the field's type and its offset in bytes.
std::optional<std::pair<Die, uint64_t>> TypeReader::find_field(const Die& type,
                                                               std::string_view name, int depth) {
  if (depth > 4) return std::nullopt;
  for (const Die& field : complete(type).children()) {
    const auto bits = field.is_field() ? bit_offset_of(field) : std::nullopt;
    if (!bits) continue;
    if (field.name() == name) return std::pair(field.type().peeled(), *bits / 8);
    if (!field.type().peeled().is_class()) continue;
    if (const auto inner = find_field(field.type(), name, depth + 1)) {
      return std::pair(inner->first, *bits / 8 + inner->second);
    }
  }
  return std::nullopt;
}

std::optional<Type> TypeReader::read_sequence(const Die& die, int indirections, int depth) {
  Type type{.kind = TypeKind::kSequence};
  if (is_undescribed_string(die)) {
    // DWARF lacks the layout of std::string, but libstdc++'s ABI fixes it.
    type.size = 32;
    type.sequence.count_offset = 8;
    type.target = add({.kind = TypeKind::kChar, .name = "char", .size = 1});
    return type;
  }
  struct Shape {
    std::string_view name;
    std::string_view data;
    std::string_view extent;
  };
  static constexpr std::array<Shape, 4> kShapes = {{{"basic_string<", "_M_p", "_M_string_length"},
                                                    {"basic_string_view<", "_M_str", "_M_len"},
                                                    {"vector<", "_M_start", "_M_finish"},
                                                    {"span<", "_M_ptr", "_M_extent_value"}}};
  const auto* shape = std::ranges::find_if(
      kShapes, [&](const Shape& each) { return die.name().starts_with(each.name); });
  const auto data = shape != kShapes.end() ? find_field(die, shape->data) : std::nullopt;
  // In vector<bool> the member of that name is not a pointer.
  if (!data || data->first.tag() != DW_TAG_pointer_type) return std::nullopt;
  type.sequence.data_offset = data->second;
  if (const auto extent = find_field(die, shape->extent)) {
    const bool is_end = extent->first.tag() == DW_TAG_pointer_type;
    (is_end ? type.sequence.end_offset : type.sequence.count_offset) = extent->second;
  } else if (const auto count = shape->name == "span<" ? fixed_span_extent(die) : std::nullopt) {
    type.count = *count;
  } else {
    return std::nullopt;
  }
  type.size = die.number(DW_AT_byte_size).value_or(0);
  type.target = read(data->first.type(), std::max(indirections - 1, 0), depth + 1);
  return type;
}

Type TypeReader::read_class(const Die& die, int indirections, int depth) {
  if (auto sequence = read_sequence(die, indirections, depth)) return std::move(*sequence);
  if (die.has_own(DW_AT_declaration)) return {};
  Type type{.kind = TypeKind::kStruct, .size = die.number(DW_AT_byte_size).value_or(0)};
  // Which of a union's members is in use is unknown, so none of their pointers is followed.
  if (die.tag() == DW_TAG_union_type) indirections = 0;
  for (const Die& field : die.children()) {
    const auto bits = field.is_field() ? bit_offset_of(field) : std::nullopt;
    if (!bits || field.flag(DW_AT_artificial) || type.members.size() == kMaxMembers) continue;
    type.members.push_back({std::string(field.name()), read(field.type(), indirections, depth + 1),
                            *bits,
                            static_cast<uint32_t>(field.number(DW_AT_bit_size).value_or(0))});
  }
  return type;
}

Type TypeReader::read_array(const Die& die, int indirections, int depth) {
  const std::vector<Die> dimensions = die.children();
  Type type{.target = read(die.type(), indirections, depth + 1)};
  for (auto dimension = dimensions.rbegin(); dimension != dimensions.rend(); ++dimension) {
    if (dimension != dimensions.rbegin()) type.target = add(type);
    type.kind = TypeKind::kArray;
    type.count = element_count(*dimension);
    type.size = type.count * signature_.type(type.target).size;
  }
  return type;
}

Type TypeReader::read_enum(const Die& die) {
  Type type{.kind = TypeKind::kEnum, .size = die.number(DW_AT_byte_size).value_or(0)};
  type.target = die.type() ? read(die.type(), 0, kMaxTypeDepth)
                           : add({.kind = TypeKind::kSigned, .name = "int", .size = type.size});
  for (const Die& child : die.children()) {
    const auto value = child.number(DW_AT_const_value);
    if (value && type.enumerators.size() < kMaxEnumerators) {
      type.enumerators.push_back({std::string(child.name()), static_cast<int64_t>(*value)});
    }
  }
  return type;
}

TypeId TypeReader::read(const Die& named, int indirections, int depth) {
  const Die die = complete(named);
  if (!die || depth > kMaxTypeDepth) return Signature::kVoid;
  const std::pair key(die.identity(), indirections);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;

  Type type{.size = die.number(DW_AT_byte_size).value_or(0)};
  const int tag = die.tag();
  const bool has_room = signature_.types.size() < kMaxTypes;
  if (tag == DW_TAG_base_type) {
    type.kind = base_kind(die, type.size);
  } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
             tag == DW_TAG_rvalue_reference_type) {
    type = {.kind = tag == DW_TAG_pointer_type ? TypeKind::kPointer : TypeKind::kReference,
            .size = 8};
    if (indirections > 0 && has_room) type.target = read(die.type(), indirections - 1, depth + 1);
  } else if (tag == DW_TAG_unspecified_type) {
    type = {.kind = TypeKind::kPointer, .size = 8};  // nullptr_t
  } else if (tag == DW_TAG_ptr_to_member_type) {
    type.size = die.type().peeled().tag() == DW_TAG_subroutine_type ? 16 : 8;
  } else if (tag == DW_TAG_enumeration_type) {
    type = read_enum(die);
  } else if (tag == DW_TAG_array_type) {
    type = read_array(die, indirections, depth);
  } else if (die.is_class() && (has_room || depth == 0)) {
    type = read_class(die, indirections, depth);
  }
  type.name = die.type_name();
  return known_[key] = add(std::move(type));
}

}  // namespace microflow
