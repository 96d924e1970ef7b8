// Finds the registers through which repeated code depends on itself, and gives it others.
#pragma once

#include <vector>

#include "base/bytes.h"

namespace microflow {

// Whether the code reads a register or flag, other than rsp, that it later writes.
bool feeds_itself(ByteView code);

struct IndependentCopies {
  Bytes setup;  // gives the new registers the values of those that they replace
  std::vector<Bytes> copies;
};

// Versions of the code that differ only in the registers through which it feeds itself. Fails, with
// the reason, if those cannot be replaced.
IndependentCopies make_independent_copies(ByteView code);

}  // namespace microflow
