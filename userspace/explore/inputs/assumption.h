// The user's own words about inputs: C expressions over their names.
#pragma once

#include <string_view>

#include "explore/seed.h"

namespace microflow {

// A condition. All arithmetic is on 64 bits. Null if it names an input that this seed lacks, unless
// `must_exist`: then that fails, as bad syntax does.
const Term* parse_assumption(std::string_view text, const Seed& seed, Terms& terms,
                             bool must_exist);

// NAME=VALUE, where a buffer takes text or a list of numbers, which sets its length too.
void set_seed_value(std::string_view setting, Seed& seed, Terms& terms);

// The untyped arguments that these treat as pointers.
std::set<std::string> pointers_named_in(const std::vector<std::string>& assumptions,
                                        const std::vector<std::string>& settings);

}  // namespace microflow
