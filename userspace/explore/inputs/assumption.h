// Parses the arguments of --assume and --seed, which are C expressions over the inputs' names.
#pragma once

#include <string_view>

#include "explore/inputs/seed.h"

namespace microflow {

// Returns the condition as a term. All arithmetic is on 64 bits. If the text names an input that
// this seed lacks, the result is null, or an error if `must_exist`. Bad syntax is always an error.
const Term* parse_assumption(std::string_view text, const Seed& seed, Terms& terms,
                             bool must_exist);

// Applies NAME=VALUE to the seed. A buffer takes text or a list of numbers, which also sets its
// length.
void set_seed_value(std::string_view setting, Seed& seed, Terms& terms);

// The names of the untyped arguments that these options index, or assign text to.
std::set<std::string> pointers_named_in(const std::vector<std::string>& assumptions,
                                        const std::vector<std::string>& settings);

}  // namespace microflow
