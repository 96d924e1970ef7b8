// Reads the parts of a DWARF type (fields, array bounds, vtable slots) in a form that does not
// depend on the compiler or the DWARF version.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary/compare/layout_index.h"

namespace microflow {

enum class LayoutKind : uint8_t {
  kUnknown,  // void, auto, or something that C and C++ do not have
  kScalar,
  kEnum,
  kPointer,
  kMemberPointer,
  kArray,
  kClass,
  kFunction,
};

// These functions expect types whose typedefs have been stripped.
LayoutKind layout_kind(const Die& type);
// Returns a scalar's encoding and size. Two scalars with equal results interpret bytes alike.
std::pair<uint64_t, uint64_t> scalar_format(const Die& type);

struct ArrayShape {
  std::vector<std::optional<uint64_t>> bounds;
  Die element;
};

ArrayShape array_shape(const Die& type);

// Spells a type for a message, without typedefs and qualifiers but with array bounds.
std::string layout_text(const Die& type, int depth = 0);

struct LayoutField {
  enum class Role : uint8_t { kMember, kBase, kVtablePointer };

  Role role = Role::kMember;
  std::string key;  // its name, in a spelling that compilers share
  Die die;
  Die type;
  std::optional<uint64_t> bit_offset;  // none for a virtual base
  uint64_t bit_size = 0;
  bool is_in_union = false;

  std::string label() const;
  std::string offset_text() const;
};

// Returns the members and base classes of `type`. The members of anonymous structs and unions are
// listed as its own.
std::vector<LayoutField> layout_fields(const LayoutIndex& index, const Die& type);
bool holds_no_data(const LayoutIndex& index, const Die& type, int depth = 0);
bool is_polymorphic(const LayoutIndex& index, const Die& type, int depth = 0);

struct VirtualSlot {
  Die function;
  uint64_t slot = 0;
};

// Returns the virtual functions, except the destructor, whose slot compilers do not give reliably.
std::vector<VirtualSlot> virtual_slots(const Die& type);

}  // namespace microflow
