#include "model/value_layout.h"

#include <algorithm>

namespace microflow {
namespace {

bool covers(const Signature& signature, const Member& member, uint64_t offset) {
  if (offset < member.offset()) return false;
  if (member.bit_size != 0) return offset * 8 < member.bit_offset + member.bit_size;
  return holds_data(signature, member.type, offset - member.offset());
}

// An array without a size, at the end of a struct, goes on for as long as there is memory.
bool is_open_array(const Type& type) { return type.kind == TypeKind::kArray && type.count == 0; }

}  // namespace

bool holds_data(const Signature& signature, TypeId id, uint64_t offset) {
  constexpr uint64_t kLongDoubleBytes = 10;
  const Type& type = signature.type(id);
  if (is_open_array(type)) return true;
  if (offset >= type.size) return false;
  if (type.kind == TypeKind::kFloat && type.name == "long double") return offset < kLongDoubleBytes;
  if (type.kind == TypeKind::kArray)
    return holds_data(signature, type.target, offset % signature.type(type.target).size);
  return type.kind != TypeKind::kStruct ||
         std::ranges::any_of(type.members,
                             [&](const Member& each) { return covers(signature, each, offset); });
}

ValuePart part_at(const Signature& signature, TypeId id, uint64_t offset) {
  ValuePart part{.type = id};
  while (true) {
    const Type& type = signature.type(part.type);
    const uint64_t within = offset - part.offset;
    const auto member = std::ranges::find_if(
        type.members, [&](const Member& each) { return covers(signature, each, within); });
    const uint64_t element_size = signature.type(type.target).size;
    if (member != type.members.end()) {
      part = {part.path + (member->name.empty() ? "" : "." + member->name), member->type,
              part.offset + member->offset()};
    } else if (type.kind == TypeKind::kArray && element_size > 0) {
      part = {part.path + "[]", type.target, offset - within % element_size};
    } else {
      return part;
    }
  }
}

}  // namespace microflow
