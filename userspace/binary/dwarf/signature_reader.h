#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/signature.h"
#include "binary/debug_info.h"

namespace microflow {

// In the order of the source.
std::vector<Die> parameters_of(const Die& function);
bool is_variadic(const Die& function);

// Nothing if the DWARF has no types, or does not tell where any argument is.
std::optional<Signature> read_signature(DebugInfo& debug, const Die& function,
                                        const FunctionSymbol& symbol);

// "(const char* key, int n) -> bool"; empty if the DWARF has no types.
std::string declaration_text(const Die& function);

}  // namespace microflow
