// A function's types, and where its arguments are when it is entered. `binary` reads this from
// DWARF, and a recording keeps it, so that calls can be printed without the program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/registers.h"

namespace microflow {

// A position in Signature::types.
using TypeId = uint32_t;

enum class TypeKind : uint8_t {
  kOpaque,  // void, or a type that is unknown or too far from the arguments to be followed
  kSigned,
  kUnsigned,
  kBool,
  kChar,
  kFloat,
  kEnum,
  kPointer,
  kReference,
  kStruct,  // also a class or a union
  kArray,
  kSequence,  // elements behind a pointer, as in std::string, std::vector or a slice
  // The rest occur only as a Type::shown_as.
  kTuple,       // its members, by position
  kChoice,      // one of several cases; see Type::members
  kInlineText,  // at SequenceLayout::data_offset, with its length in its one member
  kNodes,  // a container with each element in a node; SequenceLayout has the first and the size
  kDeque,  // libstdc++'s, with its two iterators at SequenceLayout's offsets
};

struct Member {
  std::string name;  // empty for a base class or an anonymous member
  TypeId type = 0;
  uint64_t bit_offset = 0;
  uint32_t bit_size = 0;  // 0 unless it is a bit-field

  uint64_t offset() const { return bit_offset / 8; }
};

struct Enumerator {
  std::string name;
  int64_t value = 0;
};

// Where a sequence keeps its elements' address and number. With neither offset, Type::count has it.
struct SequenceLayout {
  uint64_t data_offset = 0;
  std::optional<uint64_t> count_offset;
  std::optional<uint64_t> end_offset;
};

// Offsets within a container's node.
struct NodeLayout {
  uint64_t value = 0;
  uint64_t next = 0;  // in a tree, the right child
  bool is_tree = false;
  uint64_t left = 0;
  uint64_t parent = 0;
};

struct Type {
  TypeKind kind = TypeKind::kOpaque;
  std::string name;
  uint64_t size = 0;
  TypeId target = 0;  // what it points to, its element, or an enum's integer type
  uint64_t count = 0;
  // A choice's first member is its tag, and the others are its cases. Each of `enumerators` has the
  // tag of one case, and a further case is for all other tags. A case without a name is shown as
  // just its value.
  std::vector<Member> members;
  std::vector<Enumerator> enumerators;
  SequenceLayout sequence;
  NodeLayout node;
  // What a library's type means, such as a std::optional, if that is clearer than its members.
  TypeId shown_as = 0;
};

enum class Place : uint8_t { kNowhere, kRegister, kVector, kStack, kConstant };

// Some consecutive bytes of a value.
struct Piece {
  Place place = Place::kNowhere;
  // The register's number, the offset from rsp at entry, or the constant.
  uint64_t where = 0;
  uint64_t size = 0;

  bool operator==(const Piece&) const = default;
};

struct Parameter {
  std::string name;
  TypeId type = 0;
  std::vector<Piece> pieces;  // none if the compiler has dropped it
  bool is_indirect = false;   // the pieces hold its address
};

struct Signature {
  static constexpr TypeId kVoid = 0;

  std::vector<Type> types = {Type{.name = "void"}};
  std::vector<Parameter> parameters;
  // Its pieces are as at the exit. If it is indirect, rdi holds its address at entry.
  Parameter result;
  bool is_variadic = false;

  const Type& type(TypeId id) const { return types.at(id); }
  const Type& shown(TypeId id) const {
    return type(type(id).shown_as != kVoid ? type(id).shown_as : id);
  }
  bool is_text(const Type& type) const { return types.at(type.target).kind == TypeKind::kChar; }
};

}  // namespace microflow
