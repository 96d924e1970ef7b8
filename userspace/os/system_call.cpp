#include "os/system_call.h"

#include <fmt/core.h>

#include <map>

namespace microflow {

std::string system_call_name(int number) {
  static const std::map<int, const char*> kNames = {
#include "system_call_names.inc"
  };
  const auto name = kNames.find(number);
  return name != kNames.end() ? name->second : fmt::format("number {}", number);
}

}  // namespace microflow
