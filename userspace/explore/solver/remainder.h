// Recognises remainder tests. A compiler turns `x % 3 == 0` into a multiplication that a reader
// would not recognise.
#pragma once

#include "symbolic/terms/term.h"

namespace microflow {

// Returns `condition` rewritten as a remainder test on one variable, or null if it is not one. The
// match is judged from its form and several thousand sample values, not proved, so use the result
// only for display.
const Term* as_remainder_test(const Term* condition);

}  // namespace microflow
