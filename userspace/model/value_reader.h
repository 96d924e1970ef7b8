// Reads typed values out of a captured call's registers and buffers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "recording/model.h"

namespace microflow {

struct Value {
  enum class Kind : uint8_t {
    kMissing,
    kInteger,
    kFloat,
    kBool,
    kChar,
    kName,
    kAddress,
    kText,
    kRecord,
    kList
  };

  Kind kind = Kind::kMissing;
  std::string name;  // of the argument or member
  // A number's digits, an enumerator, an address, a string's bytes, or why it is missing.
  std::string text;
  double number = 0;  // also for an enumerator
  std::vector<Value> parts;
  std::optional<Address> address;  // if a pointer led here
  // For text and lists: how long it really is, if that is known, and whether all of it is here.
  std::optional<uint64_t> length;
  bool is_whole = true;
};

// Without a signature, these are the argument registers, named arg0 and so on.
std::vector<Value> read_arguments(const Function& function, const Call& call);
// Nothing if it has none that we know of.
std::optional<Value> read_result(const Function& function, const Call& call);

}  // namespace microflow
