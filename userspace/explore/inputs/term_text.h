// Terms as C expressions over the inputs' names.
#pragma once

#include <string>

#include "explore/seed.h"

namespace microflow {

// Each is cut short with "..." where it would be too long to read.
std::string condition_text(const Term* condition, const Seed& seed);
// Fit to stand beside a comparison's sign.
std::string operand_text(const Term* term, const Seed& seed);

// "s[2]" and "s[5]" give "s[2..5]".
std::string stretch_name(const std::string& first, const std::string& last);

bool reads_as_signed(const Term* term, const Seed& seed);
// As a value that `subject` may have: a character, an enumerator or a number.
std::string constant_text(uint64_t bits, const Term* subject, const Seed& seed);

}  // namespace microflow
