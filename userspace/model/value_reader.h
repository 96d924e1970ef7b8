// Reads typed values out of a captured call's registers and buffers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/model.h"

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

// One for each of parameters_of(function), unless its register was not seen.
std::vector<Value> read_arguments(const Function& function, const Call& call);
// Nothing if the call has no result that we know of.
std::optional<Value> read_result(const Function& function, const Call& call);

}  // namespace microflow
