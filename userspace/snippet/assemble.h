#pragma once

#include <string>

#include "base/bytes.h"

namespace microflow {

inline constexpr size_t kMaxSnippetSize = 64 << 10;

// Turns text into code that can run at any address, with GNU as and ld. The syntax is AT&T's if the
// text names a register with %, and otherwise Intel's. Messages call the text `name`.
Bytes assemble(const std::string& text, const std::string& name);

}  // namespace microflow
