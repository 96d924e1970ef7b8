// Turns the DWARF of an inlined call into a region.
//
// DWARF lists the instructions that came from the inlined function, but the optimiser has mixed
// them with the caller's. The region is everything from the call's entry up to its last instruction
// on each path, with any short runs of the caller's instructions in between. It never goes round
// one of the caller's loops, or through one of the caller's calls.
#pragma once

#include "binary/functions/function_search.h"

namespace microflow {

struct InlinedCopies {
  std::vector<FoundFunction> timed;
  std::vector<std::string> refusals;  // one for each of the others, with its place and the reason
};

// `name` is the function's, as it is shown. A call gives several copies if the compiler has
// duplicated its code, and none if only an exception leads to it.
InlinedCopies find_inlined_copies(const std::shared_ptr<const Object>& object,
                                  const std::vector<InlinedCall>& calls, const std::string& name);

}  // namespace microflow
