// Finds one call in a thread's call tree, and extracts it as a CallPath.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/tail.h"
#include "paths/tree/call_tree.h"

namespace microflow {

// For each slow call that has no path, the reason.
using MissingPaths = std::map<RowId, std::string>;

// What the probes know about a call, on the tree's clock.
struct CallWindow {
  uint64_t entry = 0;
  std::string symbol;
  int64_t start = 0;
  int64_t end = 0;
  int64_t slack = 0;  // how far the trace's times for the call may differ from these
};

bool is_call_of(const TreeNode& node, const CallWindow& window);

// Returns the node of the function's call whose times best match the window, or nullopt if none is
// plausible.
std::optional<int32_t> find_call(const CallTree& tree, const CallWindow& window);

// A path keeps at most this many frames. The rest of the call is shown as a gap.
inline constexpr size_t kMaxPathFrames = 50000;

// Returns a path with its frames and coverage filled in. The call is the last frame of depth 0. The
// frames ahead of it show what the thread did for up to `before` nanoseconds before the call.
CallPath cut_path(const CallTree& tree, int32_t call, const CallWindow& window, int64_t before);

}  // namespace microflow
