#include "binary/dwarf/type_reader.h"

#include <algorithm>

#include "binary/dwarf/library_types.h"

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

}  // namespace

bool is_simd_vector(const Die& type) {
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

uint64_t TypeReader::alignment_of(const Die& named, int depth) {
  const Die type = complete(named);
  uint64_t alignment = std::clamp<uint64_t>(type.number(DW_AT_alignment).value_or(1), 1, kPageSize);
  if (depth > kMaxTypeDepth) return alignment;
  if (is_undescribed_string(type)) return kWord;
  if (type.tag() == DW_TAG_array_type && !is_simd_vector(type))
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

Type TypeReader::read_class(const Die& die, int indirections, int depth) {
  LibraryTypes library(*this, die, indirections, depth);
  if (auto sequence = library.as_sequence()) return std::move(*sequence);
  if (die.has_own(DW_AT_declaration)) return {};
  Type type{.kind = TypeKind::kStruct, .size = die.number(DW_AT_byte_size).value_or(0)};
  if (auto meaning = library.meaning()) {
    meaning->name = die.name();
    type.shown_as = add(std::move(*meaning));
  }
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
    // Rust describes a reference as a pointer with a name such as "&u64".
    const bool is_pointer = tag == DW_TAG_pointer_type && !die.name().starts_with('&');
    type = {.kind = is_pointer ? TypeKind::kPointer : TypeKind::kReference, .size = 8};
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
