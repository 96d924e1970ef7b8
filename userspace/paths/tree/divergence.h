// Finds and describes where a slow call's path diverges from a typical call's.
//
// The first difference between two calls is usually unimportant, such as the length of a key. So
// the search starts by finding the loop or call that the slow call repeats most in excess of the
// typical one. Only if the typical call never runs that code does the search go back to the branch
// at which the two paths diverged.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "paths/tree/call_tree.h"

namespace microflow {

struct TracedCall {
  const CallTree& tree;
  const TreeNode& node;

  // Returns whether the trace has all of the call's branches.
  bool is_whole() const;
};

// Returns text such as "file.c:12", or an empty string if the line is unknown.
using LineFinder = std::function<std::string(CodePlace)>;

// Returns one or two sentences for the user. The two calls may come from different processes.
std::string describe_divergence(const TracedCall& slow, const std::optional<TracedCall>& typical,
                                const LineFinder& find_line);

}  // namespace microflow
