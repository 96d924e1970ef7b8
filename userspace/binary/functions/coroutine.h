// Recognises the functions into which a compiler splits a C++ coroutine.
//
// The function with the coroutine's own symbol only creates the frame and runs to the first
// suspension. Another is called at each resumption, and one or two more destroy the frame.
#pragma once

#include <optional>
#include <string>

#include "binary/elf/object.h"

namespace microflow {

// Returns whether the symbol is a function that resumes or destroys a coroutine.
bool is_coroutine_part(const FunctionSymbol& symbol);

// If the symbol is a coroutine or a part of one, returns a note that tells the user what a call of
// it covers.
std::optional<std::string> coroutine_note(const Object& object, const FunctionSymbol& symbol);

}  // namespace microflow
