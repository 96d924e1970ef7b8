#include "paths/tree/path_cut.h"

#include <algorithm>
#include <map>

namespace microflow {
namespace {

constexpr size_t kMaxHistoryFrames = kMaxPathFrames / 5;

class PathCutter {
 public:
  PathCutter(const CallTree& tree, int64_t origin) : tree_(tree), origin_(origin) {}

  // Adds frames for node `first`, its later siblings and their descendants, clipped to the time
  // from `from` to `to`. Returns false if they need more than `limit` frames; each call that is
  // still open at the limit then ends in a gap.
  bool add_nodes(int32_t first, int depth, int64_t from, int64_t to, size_t limit);
  void add_frame(int depth, std::string name, int64_t start, int64_t end, bool is_gap = false) {
    frames.push_back({depth, std::move(name), start - origin_, end - origin_, is_gap});
  }
  const std::string& name_at(CodePlace place);

  std::vector<PathFrame> frames;

 private:
  const CallTree& tree_;
  int64_t origin_;
  std::map<uint64_t, std::string> names_;
};

const std::string& PathCutter::name_at(CodePlace place) {
  std::string& name = names_[place.address];
  if (name.empty()) name = place.name();
  return name;
}

bool PathCutter::add_nodes(int32_t first, int depth, int64_t from, int64_t to, size_t limit) {
  const size_t full_size = frames.size() + limit;
  bool is_whole = true;
  for (std::vector<int32_t> next = {first}; !next.empty();) {
    if (next.back() == kNoNode) {
      next.pop_back();
      continue;
    }
    const TreeNode& node = tree_.nodes[next.back()];
    next.back() = node.next_sibling;
    const int64_t start = std::max(node.start, from);
    const int64_t end = std::min(node.end, to);
    if (start > end || (start == end && node.start != node.end)) continue;
    const int level = depth + static_cast<int>(next.size()) - 1;
    if (frames.size() >= full_size) {
      const int64_t parent_end = node.parent == kNoNode ? to : tree_.nodes[node.parent].end;
      add_frame(level, "too many calls to keep", start, std::min(parent_end, to), true);
      next.pop_back();
      is_whole = false;
      continue;
    }
    const bool is_gap = node.gap != Gap::kNone;
    add_frame(level, is_gap ? reason_for(node.gap) : name_at(node.place), start, end, is_gap);
    next.push_back(node.first_child);
  }
  return is_whole;
}

double coverage_of(const std::vector<PathFrame>& frames, int64_t start, int64_t end) {
  int64_t hidden = 0;
  for (const PathFrame& frame : frames) {
    if (!frame.is_gap || frame.name == reason_for(Gap::kKernel) ||
        frame.name == reason_for(Gap::kTrap))
      continue;
    hidden += std::clamp(frame.end, start, end) - std::clamp(frame.start, start, end);
  }
  return end > start ? 1 - static_cast<double>(hidden) / static_cast<double>(end - start) : 0;
}

}  // namespace

bool is_call_of(const TreeNode& node, const CallWindow& window) {
  if (node.gap != Gap::kNone) return false;
  return node.place.address == window.entry ||
         (node.place.is_known() && (node.place.routine->start == window.entry ||
                                    node.place.routine->symbol == window.symbol));
}

std::optional<int32_t> find_call(const CallTree& tree, const CallWindow& window) {
  std::optional<int32_t> best;
  double best_fit = 0;
  for (int32_t index = 0; index < std::ssize(tree.nodes); ++index) {
    const TreeNode& node = tree.nodes[index];
    if (node.end <= window.start || node.start >= window.end || !is_call_of(node, window)) continue;
    // The probes fire inside the call, so the traced call must cover the window.
    if (node.is_start_seen && node.start > window.start + window.slack) continue;
    if (node.is_end_seen && node.end < window.end - window.slack) continue;
    const double fit =
        static_cast<double>(std::min(node.end, window.end) - std::max(node.start, window.start)) /
        static_cast<double>(std::max(node.end, window.end) - std::min(node.start, window.start));
    if (fit > best_fit) {
      best = index;
      best_fit = fit;
    }
  }
  return best;
}

CallPath cut_path(const CallTree& tree, int32_t call, const CallWindow& window, int64_t before) {
  const TreeNode& node = tree.nodes[call];
  const bool starts_there = node.is_start_seen && node.start >= window.start - window.slack;
  // The window excludes the cost of any probes inside the call, so the traced end may be later.
  const bool ends_there =
      node.is_end_seen && (starts_there || node.end <= window.end + window.slack);
  const int64_t start = starts_there ? node.start : window.start;
  const int64_t end = ends_there ? node.end : window.end;

  PathCutter cutter(tree, window.start);
  while (before > 0 &&
         !cutter.add_nodes(tree.first_root, 0, start - before, start, kMaxHistoryFrames)) {
    cutter.frames.clear();
    before /= 2;
  }
  // Zero-length frames at the call's start belong to the call, not to the history before it.
  std::erase_if(cutter.frames,
                [&](const PathFrame& frame) { return frame.start == start - window.start; });

  cutter.add_frame(0, cutter.name_at(node.place), start, end);
  if (node.start > start) cutter.add_frame(1, reason_for(Gap::kLost), start, node.start, true);
  cutter.add_nodes(node.first_child, 1, start, end, kMaxPathFrames);
  if (!ends_there) cutter.add_frame(1, reason_for(Gap::kLost), std::min(node.end, end), end, true);
  return {.coverage = coverage_of(cutter.frames, start - window.start, end - window.start),
          .frames = std::move(cutter.frames)};
}

}  // namespace microflow
