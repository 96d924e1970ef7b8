#pragma once

#include <string>

namespace microflow {

// "futex", or "number 999".
std::string system_call_name(int number);

}  // namespace microflow
