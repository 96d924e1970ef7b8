// Says where a slow call's path leaves a typical call's.
//
// Two calls first differ in some trifle, such as the length of a key. So this starts from the other
// end: it finds the loop or call that the slow one does most in excess, and only if the typical one
// never gets there does it go back to the branch at which the slow one turned off.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tail/call_tree.h"

namespace microflow {

struct TracedCall {
  const CallTree& tree;
  const TreeNode& node;

  // Whether none of its branches is missing.
  bool is_whole() const;
};

// "file.c:12", or nothing.
using LineFinder = std::function<std::string(CodePlace)>;

// One or two sentences. The calls may be of different processes.
std::string describe_parting(const TracedCall& slow, const std::optional<TracedCall>& typical,
                             const LineFinder& find_line);

}  // namespace microflow
