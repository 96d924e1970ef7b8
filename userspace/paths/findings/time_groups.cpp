#include "paths/findings/time_groups.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "recording/summary.h"

namespace microflow {
namespace {

constexpr double kNearlyAll = 0.8;

using Frames = std::vector<const StackFrame*>;

// A function on one path from the recorded one.
struct PathNode {
  std::map<std::string, PathNode*> callees;
  double slow_ns = 0;
  double typical_ns = 0;
  double slow_cpu_ns = 0;

  bool is_only_in_slow_calls() const { return typical_ns <= (1 - kNearlyAll) * slow_ns; }
  bool has_main_callee() const {
    return std::ranges::any_of(callees, [&](const auto& each) {
      return each.second->slow_cpu_ns >= kNearlyAll * slow_cpu_ns;
    });
  }
};

// A kind of time, on the program's own frames.
struct PlacedKind {
  size_t index = 0;
  const TimeKind* kind = nullptr;
  double slow_ns = 0;
  Frames all_frames;
  Frames frames;
  std::vector<const PathNode*> nodes;  // for each of `frames`
  size_t depth = 0;                    // how many of those lead to its group's function
};

bool has_no_place(const TimeKind& kind) {
  return kind.cause == Cause::kPreempted || kind.cause == Cause::kThrottled ||
         (kind.cause == Cause::kInterrupt && kind.system_call.empty()) || kind.party == kNoTimer;
}

size_t depth_of_group(const PlacedKind& placed) {
  if (placed.frames.empty()) return 0;
  if (has_no_place(*placed.kind)) return 1;
  size_t depth = placed.kind->cause == Cause::kOnCpu ? 1 : placed.frames.size();
  for (; depth < placed.frames.size(); ++depth) {
    const PathNode& node = *placed.nodes[depth - 1];
    if (depth > 1 && node.is_only_in_slow_calls() && !node.has_main_callee()) break;
  }
  // A name says more than an address, unless it is only that of the recorded function.
  size_t named = depth;
  const auto is_address = [](const StackFrame* frame) {
    return frame->kind == FrameKind::kUnnamed && !frame->probe_name.empty();
  };
  while (named > 1 && is_address(placed.frames[named - 1])) --named;
  return named > 1 ? named : depth;
}

// Such as "a (70%), b (20%)", or "a" if that has nearly all. Time without a name is left out.
std::string largest_parts(const std::map<std::string, double>& parts, size_t most,
                          double least_share = 0.1) {
  std::vector<std::pair<std::string, double>> ranked(parts.begin(), parts.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<std::string, double>::second);
  double total = 0;
  for (const auto& [name, ns] : ranked) total += ns;
  std::vector<std::string> texts;
  for (const auto& [name, ns] : ranked) {
    if (name.empty() || ns <= least_share * total || texts.size() == most) continue;
    texts.push_back(ns >= 0.95 * total ? name
                                       : fmt::format("{} ({:.0f}%)", name, 100 * ns / total));
  }
  return join(texts, ", ");
}

std::string group_detail(const std::vector<const PlacedKind*>& members) {
  std::map<std::string, double> parties;
  std::map<std::string, double> callees;
  std::map<std::string, double> in_kernel;
  for (const PlacedKind* each : members) {
    parties[each->kind->party] += each->slow_ns;
    const Frames& all = each->all_frames;
    if (all.empty()) continue;
    const bool is_kernel = all.back()->kind == FrameKind::kKernel;
    if (is_kernel) in_kernel[all.back()->function] += each->slow_ns;
    const bool is_below = !is_kernel && all.back() != each->frames[each->depth - 1];
    callees[is_below ? all.back()->function : ""] += each->slow_ns;
  }
  const TimeKind& kind = *members.front()->kind;
  if (kind.party == kNoTimer)
    return "but the timer did not come: a hypervisor had the CPU, or interrupts were off";
  if (kind.cause == Cause::kOnCpu && kind.frame == 0) return "no timer sample says where";
  if (kind.cause == Cause::kThrottled) return "its cgroup had used up its CPU quota";
  std::vector<std::string> texts;
  const auto add = [&](const char* lead, const std::string& text) {
    if (!text.empty()) texts.push_back(lead + text);
  };
  add("in ", kind.system_call);
  add(has_no_place(kind) || kind.cause == Cause::kInterrupt ? "by " : "woken by ",
      largest_parts(parties, 2));
  if (kind.cause == Cause::kOnCpu) add("running ", largest_parts(callees, 3));
  if (!has_no_place(kind)) add("in the kernel's ", largest_parts(in_kernel, 1, 0.5));
  return join(texts, "; ");
}

// The function that is likeliest to be called once for each slow call. That is where the path of
// slow calls forks, below the first function that typical calls hardly enter. But if the path only
// leads to one wait, which others may share, it is that first function.
std::optional<StackFrame> culprit_above(const PlacedKind& placed, double group_ns) {
  constexpr double kAll = 0.95;
  std::vector<size_t> depths;
  for (size_t depth = 1; depth < placed.depth; ++depth) {
    const PathNode& node = *placed.nodes[depth];
    if (!depths.empty() && node.slow_ns < kAll * placed.nodes[depths.front()]->slow_ns) break;
    if (placed.frames[depth]->kind == FrameKind::kNamed && node.is_only_in_slow_calls())
      depths.push_back(depth);
  }
  if (depths.empty()) return std::nullopt;
  const bool is_one_wait = placed.kind->cause != Cause::kOnCpu &&
                           group_ns >= kAll * placed.nodes[depths.front()]->slow_ns &&
                           depths.back() + 1 == placed.depth;
  return *placed.frames[is_one_wait ? depths.front() : depths.back()];
}

TailFinding describe_group(const std::vector<const PlacedKind*>& members,
                           const std::string& recorded) {
  // One path may have many members, which differ in their lines or their innermost frames.
  std::map<const PathNode*, double> by_path;
  std::map<std::string, double> by_source;
  for (const PlacedKind* each : members) {
    if (each->depth == 0) continue;
    by_path[each->nodes[each->depth - 1]] += each->slow_ns;
    by_source[each->frames[each->depth - 1]->source] += each->slow_ns;
  }
  const PlacedKind& main = *std::ranges::max(members, {}, [&](const PlacedKind* each) {
    return std::pair(each->depth == 0 ? 0 : by_path[each->nodes[each->depth - 1]], each->slow_ns);
  });
  TailFinding finding{main.kind->cause, main.kind->system_call, recorded};
  finding.detail = group_detail(members);
  if (main.depth == 0 || has_no_place(*main.kind)) return finding;
  finding.function = main.frames[main.depth - 1]->function;
  finding.source =
      std::ranges::max_element(by_source, {}, [](const auto& each) { return each.second; })->first;
  for (size_t depth = main.depth - 1; depth-- > 0;) {
    const StackFrame& frame = *main.frames[depth];
    if (frame.kind == FrameKind::kNamed || depth == 0) finding.callers.push_back(frame.function);
  }
  finding.culprit = culprit_above(main, by_path[main.nodes[main.depth - 1]]);
  return finding;
}

}  // namespace

Frames frames_down_to(const StackTimes& stacks, RowId frame) {
  Frames frames;
  for (; frame != 0; frame = frames.back()->caller) frames.push_back(&stacks.frames.at(frame));
  std::ranges::reverse(frames);
  return frames;
}

std::vector<TimeGroup> group_time(const FunctionSummary& summary,
                                  const std::vector<TimeKind>& kinds,
                                  const std::vector<KindTotals>& totals) {
  std::deque<PathNode> tree(1);
  std::vector<PlacedKind> placed;
  for (size_t index = 0; index < kinds.size(); ++index) {
    PlacedKind& each =
        placed.emplace_back(PlacedKind{index, &kinds[index], totals[index].slow_ns,
                                       frames_down_to(summary.stacks, kinds[index].frame)});
    PathNode* node = &tree.front();
    for (const StackFrame* frame : each.all_frames) {
      if (!each.frames.empty() && frame->kind >= FrameKind::kRuntime) continue;
      PathNode*& callee = node->callees[frame->function];
      node = callee = callee != nullptr ? callee : &tree.emplace_back();
      node->slow_ns += has_no_place(*each.kind) ? 0 : each.slow_ns;
      node->slow_cpu_ns += each.kind->cause == Cause::kOnCpu ? each.slow_ns : 0;
      node->typical_ns += totals[index].typical_ns;
      each.frames.push_back(frame);
      each.nodes.push_back(node);
    }
  }
  std::map<TimeKind, std::vector<const PlacedKind*>> members;
  for (PlacedKind& each : placed) {
    each.depth = depth_of_group(each);
    const TimeKind& kind = *each.kind;
    const bool is_placed = each.depth > 0 && !has_no_place(kind);
    members[{kind.cause, kind.party == kNoTimer ? kind.party : kind.system_call,
             is_placed ? each.frames[each.depth - 1]->function : ""}]
        .push_back(&each);
  }
  std::vector<TimeGroup> groups;
  for (const auto& [key, its_members] : members) {
    TimeGroup& group = groups.emplace_back();
    for (const PlacedKind* each : its_members) group.kinds.push_back(each->index);
    group.finding = describe_group(its_members, short_name(summary.function));
  }
  return groups;
}

}  // namespace microflow
