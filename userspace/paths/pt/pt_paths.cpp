#include "paths/pt/pt_paths.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "binary/dwarf/source_lines.h"
#include "paths/pt/pt_decoder.h"
#include "paths/tree/divergence.h"
#include "paths/tree/path_cut.h"

namespace microflow {
namespace {

// How far before a slow call the trace is searched for a typical call to compare it with.
constexpr int64_t kTypicalSearchNs = 5 * kMillisecond;
// How far the trace's times may differ from the probes'. It allows for the probes' traps, the error
// in the clock offset, and the coarse timing of a CPU without cycle packets.
constexpr int64_t kProbeSlackNs = 50 * kMicrosecond;
// A latency excludes the cost of probes inside the call, so the call may really end this much later
// than its start plus its latency.
constexpr int64_t kNestedProbesNs = 10 * kMillisecond;

struct SoughtTail {
  Tail* tail;
  int thread;
  CallWindow window;
  int64_t overrun_ns;
};

// A range of one thread's trace to decode. Slow calls whose ranges overlap share one call tree.
struct SoughtStretch {
  ThreadStretch range;
  std::vector<SoughtTail> tails;
  CallTreeBuilder builder;
  int64_t previous_ns = INT64_MAX;  // the time of the latest branch
};

std::optional<TracedCall> typical_call_in(const CallTree& tree, const SoughtTail& sought) {
  std::vector<const TreeNode*> calls;
  int64_t outer_end = INT64_MIN;
  for (const TreeNode& node : tree.nodes) {
    if (!node.is_start_seen || node.start < outer_end || !is_call_of(node, sought.window)) continue;
    outer_end = node.end;
    const bool is_slow = node.end - node.start >= sought.tail->threshold_ns ||
                         (node.end > sought.window.start && node.start < sought.window.end);
    if (!is_slow && TracedCall{tree, node}.is_whole()) calls.push_back(&node);
  }
  if (calls.empty()) return std::nullopt;
  const auto middle = calls.begin() + std::ssize(calls) / 2;
  std::ranges::nth_element(calls, middle, {},
                           [](const TreeNode* node) { return node->end - node->start; });
  return TracedCall{tree, **middle};
}

class PtPathFinder {
 public:
  PtPathFinder(std::span<FunctionSummary> functions, int64_t before_ns,
               std::span<const Blackout> blackouts);

  MissingPaths run(const std::string& perf_data);

 private:
  struct ObjectLines {
    std::optional<Object> object;
    std::optional<SourceLines> lines;
  };

  void visit(int thread, const Branch& branch);
  void close_stretches_before(int64_t time);
  void close(SoughtStretch& stretch);
  std::string line_at(CodePlace place);

  int64_t before_ns_;
  std::span<const Blackout> blackouts_;
  PtDecoder decoder_{[this](int thread, const Branch& branch) { visit(thread, branch); }};
  std::map<int, std::deque<SoughtStretch>> stretches_;  // by thread, in order of time
  int64_t next_end_ns_ = INT64_MIN;
  std::map<std::string, ObjectLines> lines_;
  MissingPaths missing_;
  std::vector<SoughtTail> not_found_;
};

PtPathFinder::PtPathFinder(std::span<FunctionSummary> functions, int64_t before_ns,
                           std::span<const Blackout> blackouts)
    : before_ns_(before_ns), blackouts_(blackouts) {
  std::vector<SoughtTail> tails;
  for (FunctionSummary& function : functions) {
    for (Tail& tail : function.tails) {
      const int64_t start = tail.perf_start_ns.value_or(-1);
      if (function.function.region) {
        missing_[tail.call] = "a region's ends are no branches, so a trace does not show them";
        continue;
      }
      if (start < 0 || start > INT64_MAX / 4) {
        missing_[tail.call] = "its time on perf's clock was not recorded";
        continue;
      }
      const Call& call = function.call(tail.call);
      tails.push_back({&tail,
                       call.thread.id,
                       {call.entry.value(), function.function.symbol, start,
                        start + tail.latency_ns(), kProbeSlackNs},
                       kProbeSlackNs + (function.nested_cost_ns > 0 ? kNestedProbesNs : 0)});
    }
  }
  std::ranges::sort(tails, {}, [](const SoughtTail& each) { return each.window.start; });
  for (const SoughtTail& each : tails) {
    const int64_t reach =
        std::min(each.window.start, std::max(before_ns, kTypicalSearchNs) + kProbeSlackNs);
    const ThreadStretch range{each.thread, each.window.start - reach,
                              each.window.end + each.overrun_ns};
    std::deque<SoughtStretch>& list = stretches_[each.thread];
    if (list.empty() || list.back().range.to_ns < range.from_ns) list.push_back({range});
    list.back().range.to_ns = std::max(list.back().range.to_ns, range.to_ns);
    list.back().tails.push_back(each);
  }
}

void PtPathFinder::visit(int thread, const Branch& branch) {
  if (branch.time > next_end_ns_) close_stretches_before(branch.time);
  const auto found = stretches_.find(thread);
  if (found == stretches_.end()) return;
  SoughtStretch& stretch = found->second.front();
  if (follows_blackout(branch, std::exchange(stretch.previous_ns, branch.time), blackouts_))
    stretch.builder.add({BranchKind::kLost, branch.time});
  stretch.builder.add(branch);
}

// perf delivers branches in time order, so a range can be finished as soon as its end has passed.
// Only the trees that overlap the current time stay in memory.
void PtPathFinder::close_stretches_before(int64_t time) {
  next_end_ns_ = INT64_MAX;
  for (auto& [thread, list] : stretches_) {
    for (; !list.empty() && list.front().range.to_ns < time; list.pop_front()) close(list.front());
    if (!list.empty()) next_end_ns_ = std::min(next_end_ns_, list.front().range.to_ns);
  }
  std::erase_if(stretches_, [](const auto& each) { return each.second.empty(); });
}

void PtPathFinder::close(SoughtStretch& stretch) {
  const bool is_full = stretch.builder.is_full();
  const CallTree tree = std::move(stretch.builder).finish();
  for (const SoughtTail& sought : stretch.tails) {
    const auto call = find_call(tree, sought.window);
    if (!call && is_full) {
      missing_[sought.tail->call] = "its thread made too many calls just before it";
    } else if (!call) {
      not_found_.push_back(sought);
    }
    if (!call) continue;
    CallPath path = cut_path(tree, *call, sought.window, before_ns_);
    path.source = PathSource::kPt;
    const auto typical = typical_call_in(tree, sought);
    path.divergence = describe_divergence({tree, tree.nodes[*call]}, typical,
                                          [this](CodePlace place) { return line_at(place); });
    if (!typical) {
      path.divergence += path.divergence.empty() ? "" : " ";
      path.divergence += "The trace has no typical call near it to compare with.";
    }
    sought.tail->path = std::move(path);
  }
}

std::string PtPathFinder::line_at(CodePlace place) {
  const std::string& path = place.routine->object;
  const auto [entry, is_new] = lines_.try_emplace(path);
  ObjectLines& known = entry->second;
  if (UniqueFd fd = is_new ? open_if_regular(path) : UniqueFd(); fd && ElfFile::is_elf(fd.get())) {
    try {
      const auto file = std::make_shared<ElfFile>(std::move(fd), path);
      // perf may have decoded with its cached copy of an earlier build, so check the build ID. perf
      // pads short IDs, so only the prefix is compared.
      const std::string decoded = decoder_.build_id_of(path);
      if (decoded.empty() || (!file->build_id().empty() && decoded.starts_with(file->build_id()))) {
        known.lines.emplace(known.object.emplace(file, find_debug_files(*file, {})));
      }
    } catch (const Error&) {
      // The file is unsupported, as a 32-bit program is. The place is then shown without a line.
    }
  }
  return known.lines ? known.lines->at_file_offset(place.file_offset()) : "";
}

MissingPaths PtPathFinder::run(const std::string& perf_data) {
  std::vector<ThreadStretch> wanted;
  for (const auto& [thread, list] : stretches_) {
    for (const SoughtStretch& stretch : list) wanted.push_back(stretch.range);
  }
  const DecodedTotals totals = decoder_.decode(perf_data, wanted);
  if (totals.branches == 0) {
    fail(
        "the trace is empty: perf decoded no branches and met {}. It has to come from `perf record "
        "-e intel_pt//u`, and some hosts offer Intel PT but give no trace",
        count_of(totals.errors, "error"));
  }
  close_stretches_before(INT64_MAX);
  for (const SoughtTail& sought : not_found_) {
    const auto gap = [](int64_t ns) { return format_duration(static_cast<double>(ns)); };
    std::string& reason = missing_[sought.tail->call];
    if (sought.window.end < totals.first_ns) {
      reason =
          fmt::format("the trace begins {} after it", gap(totals.first_ns - sought.window.end));
    } else if (sought.window.start > totals.last_ns) {
      reason =
          fmt::format("the trace ends {} before it", gap(sought.window.start - totals.last_ns));
    } else {
      reason = fmt::format("the trace does not show it on thread {} at that time", sought.thread);
    }
  }
  return missing_;
}

}  // namespace

MissingPaths add_pt_paths(const std::string& perf_data, std::span<FunctionSummary> functions,
                          int64_t before_ns, std::span<const Blackout> blackouts) {
  return PtPathFinder(functions, before_ns, blackouts).run(perf_data);
}

}  // namespace microflow
