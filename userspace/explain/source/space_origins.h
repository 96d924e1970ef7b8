// Finds the symbols and debug information for the addresses of one address space.
#pragma once

#include <map>

#include "binary/functions/code_origin.h"
#include "sandbox/process/memory_source.h"

namespace microflow {

class SpaceOrigins {
 public:
  struct Loaded {
    const Object* object = nullptr;
    uint64_t bias = 0;
    CodeOrigins origins;
  };

  explicit SpaceOrigins(MemorySource& memory) : memory_(memory) {}

  // Null for the vDSO and for generated code.
  Loaded* object_at(Address code) {
    const auto file = memory_.object_at(code);
    if (!file || file->object == nullptr) return nullptr;
    const auto known = met_.find(file->bias);
    if (known != met_.end()) return &known->second;
    return &met_.emplace(file->bias, Loaded{file->object, file->bias, CodeOrigins(*file->object)})
                .first->second;
  }

  // The object whose variables would be at that address, among those that object_at() has given.
  Loaded* object_below(Address data) {
    const auto next = met_.upper_bound(data.value());
    return next == met_.begin() ? nullptr : &std::prev(next)->second;
  }

 private:
  MemorySource& memory_;
  std::map<uint64_t, Loaded> met_;  // by bias
};

}  // namespace microflow
