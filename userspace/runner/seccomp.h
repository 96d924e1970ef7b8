#pragma once

namespace microflow::runner {

// Gives up descriptors, user ID and capabilities, then installs the seccomp filter.
void enter_sandbox(bool has_counters);

}  // namespace microflow::runner
