// Where rustc passes arguments and results on x86-64.
//
// Rust promises no ABI, and these are only the rules that its compiler has long followed. So the
// caller must check what they give against DWARF's locations and the function's code.
#pragma once

#include "binary/dwarf/die.h"
#include "model/signature.h"

namespace microflow {

// `dies` are the parameters' entries.
void place_rust_values(const Die& result, const std::vector<Die>& dies, Signature& signature);

}  // namespace microflow
