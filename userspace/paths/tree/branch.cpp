#include "paths/tree/branch.h"

#include <fmt/core.h>

#include "base/text.h"
#include "binary/elf/function_name.h"
#include "binary/elf/object.h"

namespace microflow {

Routine routine_at(uint64_t address, const Object& object, std::string path, uint64_t origin) {
  Routine routine{.object = std::move(path), .origin = origin};
  const auto own = object.file().code_address(address - origin);
  const auto range = own ? object.range_holding(*own) : std::nullopt;
  if (!range) return routine;
  routine.start = address - (*own - range->start);
  // Of several names for one function, the shortest is usually the public one.
  for (const FunctionSymbol& symbol : object.symbols_at(range->start)) {
    if (routine.symbol.empty() || symbol.name.size() < routine.symbol.size())
      routine.symbol = symbol.name;
  }
  return routine;
}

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
