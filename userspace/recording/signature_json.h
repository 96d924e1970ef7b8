#pragma once

#include <string>

#include "base/signature.h"

namespace microflow {

std::string encode_signature(const Signature& signature);

// In what this returns, a type refers only to types before it, so following them always ends.
Signature decode_signature(const std::string& text);

}  // namespace microflow
