// Turns one thread's branches into a tree of calls.
//
// A trace starts with an unknown stack, and it has holes, after which the stack is unknown again.
// After a hole, the builder sets the old stack aside and starts a new one at the function where the
// trace resumes. The new stack gains callees through calls, and callers through returns into
// functions whose calls were not seen. When it reaches a function that is on the old stack, the two
// are joined there. The old frames above that function are ended where the hole began, so that no
// frame is given time in which it was not seen to run.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "paths/tree/branch.h"

namespace microflow {

enum class Gap : uint8_t {
  kNone,
  // During these two kinds of gap the thread ran no user code, so no branches are missing.
  kKernel,
  kTrap,
  kNoCode,
  kOverflow,
  kLost,
};

constexpr bool hides_branches(Gap gap) { return gap > Gap::kTrap; }
const char* reason_for(Gap gap);

inline constexpr int32_t kNoNode = -1;

// A call or a gap. Siblings are numbered in order of time.
struct TreeNode {
  CodePlace place;  // the first place at which the call was seen
  int64_t start = 0;
  int64_t end = 0;
  // The range of CallTree::steps that holds the branches of this call and its callees.
  uint32_t first_step = 0;
  uint32_t end_step = 0;
  int32_t parent = kNoNode;
  int32_t first_child = kNoNode;
  int32_t next_sibling = kNoNode;
  Gap gap = Gap::kNone;
  bool is_start_seen = false;
  bool is_end_seen = false;
};

struct Edge {
  BranchKind kind = BranchKind::kJump;
  CodePlace from;
  CodePlace to;
};

struct CallTree {
  std::vector<TreeNode> nodes;
  int32_t first_root = kNoNode;
  std::vector<Edge> edges;
  std::vector<uint32_t> steps;  // each taken branch, as a position in `edges`
  std::vector<uint32_t> holes;  // the steps before which branches are missing
};

class CallTreeBuilder {
 public:
  // These limits allow about 130 MB in all. Branches beyond either limit are ignored.
  static constexpr size_t kMaxNodes = 1 << 20;
  static constexpr size_t kMaxSteps = 16 << 20;

  void add(const Branch& branch);
  bool is_full() const {
    return tree_.nodes.size() >= kMaxNodes || tree_.steps.size() >= kMaxSteps;
  }
  CallTree finish() &&;

 private:
  struct Open {
    int32_t node = kNoNode;
    // The address of the call instruction. It is nullopt if the function was entered by a jump, or
    // if its start was not seen.
    std::optional<uint64_t> call_site;
  };

  struct Stop {
    int64_t time = 0;
    Gap gap = Gap::kKernel;
    // Where the trace paused. It is set only if no branch has been missed since.
    std::optional<CodePlace> place;
  };

  struct EdgeHash {
    size_t operator()(const std::pair<uint64_t, uint64_t>& ends) const {
      return ends.first * 0x9e3779b97f4a7c15 + ends.second;
    }
  };

  TreeNode& node_at(size_t level) { return tree_.nodes[stack_[level].node]; }

  uint32_t step() const { return static_cast<uint32_t>(tree_.steps.size()); }

  void follow(const Branch& branch);
  void follow_unconfirmed();
  void add_error(Gap gap);
  void arrive_at(const Branch& branch);
  void take(const Branch& branch);
  void resume(CodePlace place);
  bool resume_after_trap(const Stop& stop, CodePlace place);
  void add_gap(int64_t start, Gap gap);
  void set_stack_aside(int64_t since, Gap gap);
  void jump(CodePlace to);
  void leave(CodePlace to);
  void push(CodePlace place, std::optional<uint64_t> call_site);
  void push_unseen(CodePlace place, int64_t start, uint32_t first_step);
  // Ends frames until `count` remain on the stack.
  void pop_to(size_t count);
  // Returns the stack level of the frame that a `ret` would end. That is the top frame, unless the
  // top frame was entered by a jump such as a tail call.
  size_t returning_level();
  std::optional<size_t> find_routine(CodePlace place, size_t below, size_t lowest = 0);

  CallTree tree_;
  std::unordered_map<std::pair<uint64_t, uint64_t>, uint32_t, EdgeHash> edge_numbers_;
  // The open frames. A gap node in it separates a stack that was set aside from the next one.
  std::vector<Open> stack_;
  std::optional<Stop> stop_;
  // A kResume branch that is held back until the next branch shows that perf could read the code at
  // its target.
  std::optional<Branch> resumption_;
  // Branches that are held back because they follow a resumption that may be false; see add().
  std::vector<Branch> unconfirmed_;
  bool is_after_unread_code_ = false;
  CodePlace here_;
  int64_t now_ = INT64_MIN;
};

}  // namespace microflow
