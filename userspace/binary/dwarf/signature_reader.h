// Builds a function's Signature, which has its types and the locations of its arguments, from
// DWARF.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary/dwarf/debug_info.h"
#include "model/signature.h"

namespace microflow {

// Returns the function's parameters in source order.
std::vector<Die> parameters_of(const Die& function);
bool is_variadic(const Die& function);

// Returns nullopt if the DWARF has no types, or if the function is in another language than C,
// C++ or Rust and none of its arguments can be located.
std::optional<Signature> read_signature(DebugInfo& debug, const Die& function,
                                        const FunctionSymbol& symbol);

// Returns text such as "(const char* key, int n) -> bool", or "" if the DWARF has no types.
std::string declaration_text(const Die& function);

}  // namespace microflow
