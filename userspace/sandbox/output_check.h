// Compares the bytes behind a call's pointer arguments with what production left there.
#pragma once

#include "sandbox/sandbox.h"

namespace microflow {

struct ExpectedBytes {
  Address address;
  Bytes bytes;
};

struct OutputComparison {
  std::optional<std::string> difference;  // the first one, in words
  uint64_t compared_bytes = 0;
  std::vector<ExpectedBytes> outputs;
  bool has_moved_pointers = false;  // to constants that another build has at other addresses
};

// Whatever differs between `outcome` and `other`, which may be the same run, is not compared.
OutputComparison compare_outputs(const Trial& trial, const Outcome& outcome, const Outcome& other,
                                 const Call& call, AddressRange own_stack);

}  // namespace microflow
