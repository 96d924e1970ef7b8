// The layout of types, as far as is needed to say what an access reads. They are read on demand.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "binary/dwarf/debug_info.h"

namespace microflow {

struct DataType {
  struct Member {
    std::string name;  // for a base class, its type's
    uint64_t offset = 0;
    const DataType* type = nullptr;
  };

  std::string name;
  uint64_t size = 0;
  std::vector<Member> members;        // of a struct
  const DataType* element = nullptr;  // of an array
  Die target;                         // of a pointer or a reference
  DebugInfo* debug_info = nullptr;
  bool is_own_struct = false;  // the user's, and not a library's
};

// One of the types that an address lies in.
struct Nesting {
  const DataType* type = nullptr;
  uint64_t offset = 0;
};

class DataTypes {
 public:
  // Null for void, and for a type whose size is not known.
  const DataType* of(const Die& die, DebugInfo& debug_info) { return read(die, debug_info, 0); }

 private:
  const DataType* read(const Die& die, DebugInfo& debug_info, int depth);

  std::map<const void*, std::optional<DataType>> types_;
};

// Replaces `path` with `type`, and then the member or element of each that `offset` lies in.
void descend(const DataType& type, uint64_t offset, std::vector<Nesting>& path);

}  // namespace microflow
