// Finds one call in a thread's tree, and cuts it out.
#pragma once

#include <optional>
#include <string>

#include "recording/tail.h"
#include "tail/call_tree.h"

namespace microflow {

// What the probes know about a call, on the tree's clock.
struct CallWindow {
  uint64_t entry = 0;
  std::string symbol;
  int64_t start = 0;
  int64_t end = 0;
  int64_t slack = 0;  // how far the trace's own times for it may lie from these
};

bool is_call_of(const TreeNode& node, const CallWindow& window);

// The call of that function whose times fit best. Nothing if none could be it.
std::optional<int32_t> find_call(const CallTree& tree, const CallWindow& window);

// Beyond this, the rest of a call is a gap.
inline constexpr size_t kMaxPathFrames = 50000;

// The frames and the coverage. The call is the last frame of depth 0; those before it are what its
// thread did in the `before` before it.
CallPath cut_path(const CallTree& tree, int32_t call, const CallWindow& window, int64_t before);

}  // namespace microflow
