// What lies at each byte of a value, as its type tells.
#pragma once

#include <string>

#include "model/signature.h"

namespace microflow {

// False for padding, and beyond the value's end.
bool holds_data(const Signature& signature, TypeId type, uint64_t offset);

// The innermost part of a value that has that byte.
struct ValuePart {
  std::string path;  // from the value, such as ".levels[].price"; empty for the value itself
  TypeId type = Signature::kVoid;
  uint64_t offset = 0;  // where it starts
};

ValuePart part_at(const Signature& signature, TypeId type, uint64_t offset);

}  // namespace microflow
