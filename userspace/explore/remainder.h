// A compiler turns `x % 3 == 0` into a multiplication that nobody would recognise.
#pragma once

#include "explore/term.h"

namespace microflow {

// The same condition as a test of a remainder, if it has one variable and is such a test. That is
// judged from its form and from several thousand values, so it is for display only.
const Term* as_remainder_test(const Term* condition);

}  // namespace microflow
