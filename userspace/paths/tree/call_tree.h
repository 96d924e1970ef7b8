// Turns one thread's branches into a tree of calls.
//
// A trace starts in the middle of things and has holes, after which the stack is unknown. So after
// a hole the old stack is set aside, and a new one grows from the function that the trace resumes
// in: upwards by calls, and downwards by returns to functions that were never seen to call. When it
// reaches a function of the old stack, the two are joined there. Whatever stood above that function
// is ended where the hole began, so no frame is given time that it was not seen to have.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tail/branch.h"

namespace microflow {

enum class Gap : uint8_t {
  kNone,
  // The thread ran none of its own branches in these two.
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
  CodePlace place;  // the first that it was seen at
  int64_t start = 0;
  int64_t end = 0;
  // The branches that it took, with those of its callees, as positions in CallTree::steps.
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
  // About 130 MB in all. Branches beyond either limit are ignored.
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
    // Where it was called from. Nothing if it was jumped to, or its start was not seen.
    std::optional<uint64_t> call_site;
  };

  struct Stop {
    int64_t time = 0;
    Gap gap = Gap::kKernel;
    std::optional<CodePlace> place;  // if the trace paused there, and no branch has been missed
  };

  struct EdgeHash {
    size_t operator()(const std::pair<uint64_t, uint64_t>& ends) const {
      return ends.first * 0x9e3779b97f4a7c15 + ends.second;
    }
  };

  TreeNode& node_at(size_t level) { return tree_.nodes[stack_[level].node]; }

  uint32_t step() const { return static_cast<uint32_t>(tree_.steps.size()); }

  void follow(const Branch& branch);
  void follow_doubtful();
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
  // Keeps `count` levels.
  void pop_to(size_t count);
  // The level of the frame that the current one returns for: itself, unless it was jumped to.
  size_t returning_level();
  std::optional<size_t> find_routine(CodePlace place, size_t below, size_t lowest = 0);

  CallTree tree_;
  std::unordered_map<std::pair<uint64_t, uint64_t>, uint32_t, EdgeHash> edge_numbers_;
  std::vector<Open> stack_;  // a gap in it lies between a stack that is set aside and the next
  std::optional<Stop> stop_;
  // It counts once perf has found code there.
  std::optional<Branch> resumption_;
  // From a start that perf may take back.
  std::vector<Branch> doubtful_;
  bool is_after_unread_code_ = false;
  CodePlace here_;
  int64_t now_ = INT64_MIN;
};

}  // namespace microflow
