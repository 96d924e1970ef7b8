// Prints terms as C expressions over the inputs' names.
#pragma once

#include <string>

#include "explore/inputs/seed.h"

namespace microflow {

// This and operand_text() truncate the text with "..." if it would be too long to read.
std::string condition_text(const Term* condition, const Seed& seed);
// The text has the brackets that it needs to be an operand of a comparison.
std::string operand_text(const Term* term, const Seed& seed);

// "s[2]" and "s[5]" give "s[2..5]".
std::string stretch_name(const std::string& first, const std::string& last);

bool reads_as_signed(const Term* term, const Seed& seed);
// Formats `bits` to suit the type of `subject`: as a character, an enumerator or a number.
std::string constant_text(uint64_t bits, const Term* subject, const Seed& seed);

}  // namespace microflow
