#include "view/text/path_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <queue>
#include <span>

#include "base/units.h"
#include "view/table.h"

namespace microflow {
namespace {

constexpr size_t kCallLines = 16;
constexpr size_t kHistoryLines = 6;
constexpr double kLeastShareShown = 0.01;
constexpr size_t kWidestName = 64;

// The sum of all frames that have the same name and the same merged parent.
struct MergedFrame {
  std::string name;
  bool is_gap = false;
  double size = 0;
  uint64_t count = 0;
  std::vector<size_t> children;  // in order of first appearance
  bool is_shown = false;
};

// Element 0 of the result is a root above all frames of depth 0. Direct recursion is merged into
// one frame.
std::vector<MergedFrame> merge_frames(std::span<const PathFrame> frames) {
  std::vector<MergedFrame> merged(1);
  std::map<std::pair<size_t, std::string_view>, size_t> numbers;
  std::vector<size_t> stack = {0};
  for (const PathFrame& frame : frames) {
    stack.resize(std::min<size_t>(stack.size(), frame.depth + 1));
    const size_t parent = stack.back();
    if (parent != 0 && merged[parent].name == frame.name) {
      ++merged[parent].count;
      stack.push_back(parent);
      continue;
    }
    const auto [entry, is_new] = numbers.try_emplace({parent, frame.name}, merged.size());
    if (is_new) {
      merged[parent].children.push_back(merged.size());
      merged.push_back({frame.name, frame.is_gap});
    }
    const auto size = static_cast<double>(std::max<int64_t>(frame.end - frame.start, 0));
    merged[entry->second].size += size;
    ++merged[entry->second].count;
    if (parent == 0) merged[0].size += size;
    stack.push_back(entry->second);
  }
  return merged;
}

// Marks the largest frames whose parents are shown, up to `lines` of them. Very small frames are
// skipped, unless they are gaps.
void choose_shown(std::vector<MergedFrame>& merged, size_t lines) {
  std::priority_queue<std::pair<double, size_t>> candidates;
  candidates.emplace(0, 0);
  for (size_t shown = 0; shown <= lines && !candidates.empty(); ++shown) {
    MergedFrame& frame = merged[candidates.top().second];
    candidates.pop();
    frame.is_shown = true;
    for (const size_t child : frame.children) {
      if (merged[child].is_gap || merged[child].size >= kLeastShareShown * merged[0].size) {
        candidates.emplace(merged[child].size, child);
      }
    }
  }
}

class FrameTable {
 public:
  FrameTable(std::span<const PathFrame> frames, PathSource source, size_t lines)
      : merged_(merge_frames(frames)), source_(source) {
    choose_shown(merged_, lines);
    add_children(merged_[0], 0);
  }

  std::string render(size_t indent) const { return table_.render(indent); }

 private:
  void add_row(double size, size_t depth, const std::string& text) {
    table_.add_row({source_ == PathSource::kPt
                        ? format_duration(size)
                        : format_count(static_cast<uint64_t>(std::min(size, 1e18))),
                    merged_[0].size > 0 ? fmt::format("{:.1f}%", 100 * size / merged_[0].size) : "",
                    std::string(2 * depth, ' ') + text});
  }

  void add_children(const MergedFrame& parent, size_t depth) {
    MergedFrame folded;
    for (const size_t child : parent.children) {
      const MergedFrame& frame = merged_[child];
      if (!frame.is_shown) {
        folded.size += frame.size;
        folded.count += frame.count;
        continue;
      }
      std::string text = frame.name.size() > kWidestName
                             ? frame.name.substr(0, kWidestName - 3) + "..."
                             : frame.name;
      if (frame.is_gap) text = fmt::format("[gap: {}]", text);
      if (frame.count > 1) text += " x" + format_count(frame.count);
      add_row(frame.size, depth, text);
      add_children(frame, depth + 1);
    }
    if (folded.count > 0 && folded.size >= kLeastShareShown * merged_[0].size) {
      add_row(folded.size, depth, fmt::format("({} not shown)", count_of(folded.count, "call")));
    }
  }

  std::vector<MergedFrame> merged_;
  PathSource source_;
  Table table_{"rrl"};
};

}  // namespace

std::string path_text(const CallPath& path, size_t indent) {
  // Round down, so that only a complete path shows 100%.
  const std::string coverage = fmt::format("{:g}%", std::floor(path.coverage * 1000) / 10);
  std::string text = paragraph(
      path.source == PathSource::kPt
          ? fmt::format("Path from Intel PT, covering {} of the call:", coverage)
          : fmt::format("Path as replayed, in instructions and not time, covering {} of them:",
                        coverage),
      indent, indent);
  const std::span<const PathFrame> frames = path.frames;
  const size_t call = call_frame_of(path);
  text += FrameTable(frames.subspan(call), path.source, kCallLines).render(indent + 2);
  if (!path.divergence.empty()) text += paragraph(path.divergence, indent, indent);
  if (call > 0) {
    const auto span = static_cast<double>(frames[call].start - frames.front().start);
    text += paragraph(fmt::format("Its thread in the {} before:", format_duration(span)), indent,
                      indent);
    text += FrameTable(frames.first(call), path.source, kHistoryLines).render(indent + 2);
  }
  return text;
}

}  // namespace microflow
