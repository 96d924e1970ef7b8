#include "tail/branch.h"

#include <fmt/core.h>

#include "base/text.h"
#include "binary/function_name.h"

namespace microflow {

std::string CodePlace::name() const {
  if (!routine->symbol.empty()) {
    const FunctionName name = parse_symbol(routine->symbol);
    return name.plain + name.clone;
  }
  if (routine->object.empty()) return fmt::format("{:#x}", address);
  return fmt::format("{}+{:#x}", base_name(routine->object),
                     (is_known() ? routine->start : address) - routine->origin);
}

std::string CodePlace::text() const {
  return is_known() && !is_start() ? fmt::format("{}+{:#x}", name(), address - routine->start)
                                   : name();
}

}  // namespace microflow
