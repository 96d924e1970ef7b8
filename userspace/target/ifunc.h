// Finds the implementation behind an IFUNC symbol.
#pragma once

#include "binary/functions/function_search.h"
#include "os/process.h"

namespace microflow {

// Replaces an IFUNC by the implementation that it selects in that process. The selector is run in
// the sandbox on a copy of the process's memory, so it need not have been called yet.
void resolve_ifunc(FoundFunction& function, const std::shared_ptr<const Process>& process);

}  // namespace microflow
