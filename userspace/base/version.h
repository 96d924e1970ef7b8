// The program's version number.
#pragma once

namespace microflow {

inline constexpr const char* kVersion = "0.1.0";

}  // namespace microflow
