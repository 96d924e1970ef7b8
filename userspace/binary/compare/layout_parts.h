// The parts of a type, read so that every compiler and version of DWARF gives the same answer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary/layout_index.h"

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

// These take types without typedefs.
LayoutKind layout_kind(const Die& type);
// Equal for scalars whose bytes mean the same.
std::pair<uint64_t, uint64_t> scalar_format(const Die& type);

struct ArrayShape {
  std::vector<std::optional<uint64_t>> bounds;
  Die element;
};

ArrayShape array_shape(const Die& type);

// Without typedefs and qualifiers, and with the bounds of arrays.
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

// The members of anonymous structs and unions count as the class's own.
std::vector<LayoutField> layout_fields(const LayoutIndex& index, const Die& type);
bool holds_no_data(const LayoutIndex& index, const Die& type, int depth = 0);
bool is_polymorphic(const LayoutIndex& index, const Die& type, int depth = 0);

struct VirtualSlot {
  Die function;
  uint64_t slot = 0;
};

// Without the destructor, whose slot compilers do not give.
std::vector<VirtualSlot> virtual_slots(const Die& type);

// With those of packs.
std::vector<Die> template_type_arguments(const Die& type);

}  // namespace microflow
