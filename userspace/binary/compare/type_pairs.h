// The types of two builds side by side, as far as converting memory between them needs. Of each
// array of two, the first element is the recorded build's and the second is the new build's.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace microflow {

// A position in TypePairs::types.
using PairId = uint32_t;

struct MemberPair {
  std::string name;  // "Level::qty"
  PairId type = 0;
  std::array<uint64_t, 2> bit_offset{};
  std::array<uint64_t, 2> bit_size{};  // 0 unless it is a bit-field
  bool is_added = false;
  std::optional<uint64_t> stated_value;  // the bits that the user has given for an added member
};

struct TypePair {
  enum class Kind : uint8_t {
    kUnknown,  // void, a function, or a class that is only declared
    kBytes,    // copied as it is
    kInteger,
    kText,  // an array of char whose length has changed
    kPointer,
    kVector,  // std::vector: three pointers, to its start, its end and the end of its storage
    kArray,
    kClass,
  };

  Kind kind = Kind::kUnknown;
  std::string name;
  std::array<uint64_t, 2> size{};
  std::array<uint64_t, 2> alignment{1, 1};
  std::array<bool, 2> is_signed{};
  uint64_t tail_padding = 0;  // of an unchanged class; a derived class may keep members there
  PairId target = 0;          // what it points to, or its element
  // For a pointer between the nodes of a standard container: the base class that it is declared to
  // point to. `target` is then the whole node.
  PairId link = 0;
  std::vector<MemberPair> members;        // without the removed ones
  std::vector<std::string> lone_members;  // those that only one build has
  std::string obstacle;                   // why it cannot be converted, if so
  std::string obstacle_behind_pointer;    // likewise, where it may be a part of a derived class

  bool is_char = false;
  bool is_changed = false;  // in its own bytes, without regard to what it points to
  bool has_pointers = false;
  bool leads_to_change = false;  // it is changed, or something that it points to is
  bool stands_alone = false;     // what follows it in memory is not another of its kind

  // Whether an object that was recorded at that address needs another place in the new layout.
  bool must_move_from(uint64_t address) const {
    return size[1] > size[0] || (alignment[1] > alignment[0] && address % alignment[1] != 0);
  }
};

// One function or variable, by its address in each build's file.
struct AddressPair {
  uint64_t recorded = 0;
  uint64_t other = 0;
};

struct VariablePair {
  std::string name;
  AddressPair address;
  PairId type = 0;
};

struct TypePairs {
  static constexpr PairId kUnknown = 0;

  std::vector<TypePair> types = {TypePair{.name = "void"}};
  std::vector<PairId> parameters;  // one that is passed indirectly has a pointer type here
  PairId result = kUnknown;        // likewise
  std::vector<VariablePair> variables;

  const TypePair& operator[](PairId id) const { return types.at(id); }
};

}  // namespace microflow
