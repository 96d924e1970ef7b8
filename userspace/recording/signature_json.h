// The JSON form in which a recording stores a function's signature.
#pragma once

#include <string>

#include "model/signature.h"

namespace microflow {

std::string encode_signature(const Signature& signature);

// In what this returns, a type refers only to types before it, so following them always ends.
Signature decode_signature(const std::string& text);

}  // namespace microflow
