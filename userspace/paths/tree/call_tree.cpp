#include "paths/tree/call_tree.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"

namespace microflow {
namespace {

constexpr uint64_t kLongestEncoding = 15;
constexpr uint64_t kLongestRunOn = 256;
constexpr size_t kLongestFalseStart = 32;
constexpr int64_t kLongestTrapNs = 100 * kMicrosecond;
// Limits searches of the stack, so that a corrupt trace does not take quadratic time.
constexpr size_t kDeepestSearch = 512;

bool is_at_or_just_after(uint64_t address, uint64_t instruction) {
  return address - instruction <= kLongestEncoding;
}

size_t search_floor(size_t level) { return level - std::min(level, kDeepestSearch); }

}  // namespace

const char* reason_for(Gap gap) {
  switch (gap) {
    case Gap::kNone: break;
    case Gap::kKernel: return "in the kernel, or off the CPU";
    case Gap::kTrap: return "a probe's trap";
    case Gap::kNoCode: return "code that perf cannot read";
    case Gap::kOverflow: return "the trace overflowed";
    case Gap::kLost: return "not in the trace";
  }
  return "";
}

// Filters out a false start by perf's decoder. After the kernel single-steps a probed `ret`, perf
// takes the trap's address for a place where tracing starts. It then reports branches in code that
// never ran, until the packets contradict it and it starts again at the same address. So branches
// after such a start are buffered, and dropped if the restart comes.
void CallTreeBuilder::add(const Branch& branch) {
  const bool is_resume = branch.kind == BranchKind::kResume;
  const bool is_restart =
      is_resume && !unconfirmed_.empty() && branch.to.address == unconfirmed_.front().to.address;
  if (is_restart) unconfirmed_.clear();
  if (is_resume || unconfirmed_.size() >= kLongestFalseStart) follow_unconfirmed();
  if (!unconfirmed_.empty() || (is_resume && is_after_unread_code_ && !is_restart)) {
    unconfirmed_.push_back(branch);
  } else {
    follow(branch);
  }
  is_after_unread_code_ = is_resume || branch.kind == BranchKind::kNoCode;
}

void CallTreeBuilder::follow_unconfirmed() {
  for (const Branch& branch : unconfirmed_) follow(branch);
  unconfirmed_.clear();
}

void CallTreeBuilder::follow(const Branch& branch) {
  if (is_full()) return;
  switch (branch.kind) {
    case BranchKind::kNoCode: return add_error(Gap::kNoCode);
    case BranchKind::kOverflow: return add_error(Gap::kOverflow);
    case BranchKind::kLost: return add_error(Gap::kLost);
    case BranchKind::kResume:
      // perf reports an unreadable file only once, and then skips its code silently. That shows as
      // two resumptions in a row.
      if (resumption_) add_error(Gap::kNoCode);
      if (!stop_) add_error(Gap::kLost);
      resumption_ = branch;
      return;
    case BranchKind::kPause:
      arrive_at(branch);
      stop_ = {now_, Gap::kKernel, branch.from};
      return;
    default: arrive_at(branch); return take(branch);
  }
}

void CallTreeBuilder::add_error(Gap gap) {
  // The kernel single-steps a probed instruction in a page that belongs to no file, which perf
  // reports as unreadable code.
  const bool may_be_step = gap == Gap::kNoCode && resumption_ && stop_->gap == Gap::kKernel;
  resumption_.reset();
  if (!stop_) stop_ = {now_, gap};
  if (!may_be_step) stop_->place.reset();
  if (!hides_branches(stop_->gap)) stop_->gap = gap;
}

void CallTreeBuilder::arrive_at(const Branch& branch) {
  if (const auto resumption = std::exchange(resumption_, std::nullopt)) {
    now_ = std::max(now_, resumption->time);
    resume(resumption->to);
  }
  // perf does not mark where one snapshot ends and the next begins. So assume a hole if execution
  // could not have run straight from the last branch to this one. Code can fall through into the
  // next symbol, but not far.
  if (!stop_ && (stack_.empty() || branch.from.address < here_.address ||
                 (branch.from.routine != here_.routine &&
                  branch.from.address - here_.address > kLongestRunOn))) {
    add_error(Gap::kLost);
  }
  now_ = std::max(now_, branch.time);
  if (stop_) resume(branch.from);
}

void CallTreeBuilder::take(const Branch& branch) {
  const auto [number, is_new] =
      edge_numbers_.try_emplace({branch.from.address, branch.to.address}, tree_.edges.size());
  if (is_new) tree_.edges.push_back({branch.kind, branch.from, branch.to});
  // A call's steps hold neither the branch into it nor the one out of it.
  if (branch.kind == BranchKind::kReturn) leave(branch.to);
  tree_.steps.push_back(number->second);
  if (branch.kind == BranchKind::kCall) push(branch.to, branch.from.address);
  if (branch.kind == BranchKind::kJump) jump(branch.to);
  here_ = branch.to;
}

void CallTreeBuilder::resume(CodePlace place) {
  const Stop stop = std::exchange(stop_, std::nullopt).value();
  here_ = place;
  if (stack_.empty()) return push_unseen(place, now_, step());
  if (stop.place && resume_after_trap(stop, place)) return;
  tree_.holes.push_back(step());
  set_stack_aside(stop.time, hides_branches(stop.gap) ? stop.gap : Gap::kLost);
  if (const auto level = find_routine(place, stack_.size())) return pop_to(*level + 1);
  push_unseen(place, now_, step());
}

// Handles a pause in which the kernel only emulated or stepped one instruction, or started a signal
// handler. Returns false if the pause cannot be explained that way.
bool CallTreeBuilder::resume_after_trap(const Stop& stop, CodePlace place) {
  const CodePlace from = *stop.place;
  const bool was_stepped = stop.gap == Gap::kNoCode;
  if (is_at_or_just_after(place.address, from.address)) {
    add_gap(stop.time, was_stepped ? Gap::kTrap : Gap::kKernel);
    return true;
  }
  const bool is_brief = now_ - stop.time <= kLongestTrapNs;
  const auto call_site = stack_[returning_level()].call_site;
  BranchKind kind = BranchKind::kJump;
  if (place.is_start() && place.routine != from.routine && (is_brief || !was_stepped)) {
    kind = BranchKind::kCall;
  } else if (was_stepped && call_site && is_at_or_just_after(place.address, *call_site)) {
    kind = BranchKind::kReturn;
  } else if (!is_brief || !place.is_known() || place.routine != from.routine) {
    return false;
  }
  add_gap(stop.time, kind == BranchKind::kCall && !was_stepped ? Gap::kKernel : Gap::kTrap);
  take({kind, now_, from, place});
  return true;
}

void CallTreeBuilder::add_gap(int64_t start, Gap gap) {
  tree_.nodes.push_back({.start = start,
                         .end = now_,
                         .first_step = step(),
                         .end_step = step(),
                         .parent = stack_.back().node,
                         .gap = gap});
}

void CallTreeBuilder::set_stack_aside(int64_t since, Gap gap) {
  add_gap(since, gap);
  stack_.push_back({static_cast<int32_t>(tree_.nodes.size() - 1)});
}

void CallTreeBuilder::jump(CodePlace to) {
  TreeNode& current = node_at(stack_.size() - 1);
  if (to.routine == current.place.routine) return;
  // A PLT stub is of no interest, so its node is given to the function that it jumps to.
  const std::string& symbol = current.place.routine->symbol;
  if (current.first_step + 1 == step() && (symbol.empty() || symbol.ends_with("@plt")) &&
      to.is_start()) {
    current.place = to;
    return;
  }
  // A jump into the middle of a function on the stack is an exception, a longjmp, or the way back
  // from a cold part.
  const size_t lowest = to.is_start() ? returning_level() : 0;
  if (const auto level = find_routine(to, stack_.size(), lowest)) return pop_to(*level + 1);
  push(to, std::nullopt);
}

void CallTreeBuilder::leave(CodePlace to) {
  const size_t returning = returning_level();
  const auto returns_there = [&](size_t level) {
    return stack_[level].call_site && is_at_or_just_after(to.address, *stack_[level].call_site);
  };
  if (returns_there(returning)) return pop_to(returning);
  if (const auto level = find_routine(to, returning)) return pop_to(*level + 1);
  for (size_t level = returning; level-- > search_floor(returning);) {
    if (returns_there(level)) return pop_to(level);
  }
  if (const TreeNode& node = node_at(returning); node.is_start_seen) {
    const bool spans_hole = !tree_.holes.empty() && tree_.holes.back() >= node.first_step;
    pop_to(returning);
    // The return was used as a jump, as in a retpoline or at the end of a signal handler.
    if (!spans_hole) return jump(to);
    // The trace resumed in another call of the same function, from a caller that was not seen.
    set_stack_aside(now_, Gap::kLost);
    return push_unseen(to, now_, step());
  }
  pop_to(returning + 1);
  const int32_t callee = stack_.back().node;
  stack_.pop_back();
  push_unseen(to, tree_.nodes[callee].start, tree_.nodes[callee].first_step);
  TreeNode& left = tree_.nodes[callee];
  left.parent = stack_.back().node;
  left.end = now_;
  left.end_step = step();
  left.is_end_seen = true;
}

void CallTreeBuilder::push(CodePlace place, std::optional<uint64_t> call_site) {
  tree_.nodes.push_back({.place = place,
                         .start = now_,
                         .first_step = step(),
                         .parent = stack_.back().node,
                         .is_start_seen = true});
  stack_.push_back({static_cast<int32_t>(tree_.nodes.size() - 1), call_site});
}

void CallTreeBuilder::push_unseen(CodePlace place, int64_t start, uint32_t first_step) {
  tree_.nodes.push_back({.place = place, .start = start, .first_step = first_step});
  stack_.push_back({static_cast<int32_t>(tree_.nodes.size() - 1)});
}

void CallTreeBuilder::pop_to(size_t count) {
  const int32_t new_parent = count > 0 ? stack_[count - 1].node : kNoNode;
  int64_t end = now_;
  uint32_t end_step = step();
  bool is_seen = count > 0;
  for (; stack_.size() > count; stack_.pop_back()) {
    TreeNode& node = node_at(stack_.size() - 1);
    if (!node.is_start_seen) node.parent = new_parent;
    if (node.gap != Gap::kNone) {
      end = node.start;
      end_step = node.first_step;
      is_seen = false;
    } else {
      node.end = end;
      node.end_step = end_step;
      node.is_end_seen = is_seen;
    }
  }
}

size_t CallTreeBuilder::returning_level() {
  size_t level = stack_.size() - 1;
  while (!stack_[level].call_site && node_at(level).is_start_seen) --level;
  return level;
}

std::optional<size_t> CallTreeBuilder::find_routine(CodePlace place, size_t below, size_t lowest) {
  if (!place.is_known()) return std::nullopt;
  for (size_t level = below; level-- > std::max(lowest, search_floor(below));) {
    if (node_at(level).place.routine == place.routine) return level;
  }
  return std::nullopt;
}

CallTree CallTreeBuilder::finish() && {
  follow_unconfirmed();
  pop_to(0);
  for (auto index = static_cast<int32_t>(tree_.nodes.size()); index-- > 0;) {
    TreeNode& node = tree_.nodes[index];
    int32_t& first =
        node.parent == kNoNode ? tree_.first_root : tree_.nodes[node.parent].first_child;
    node.next_sibling = std::exchange(first, index);
  }
  return std::move(tree_);
}

}  // namespace microflow
