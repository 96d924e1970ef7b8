// Confines the runner before it runs any recorded code.
#pragma once

namespace microflow::runner {

// Gives up descriptors, user ID and capabilities, then installs the seccomp filter.
void enter_sandbox(bool has_counters, bool fetches_pages);

}  // namespace microflow::runner
