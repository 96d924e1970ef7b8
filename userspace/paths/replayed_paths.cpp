#include "paths/replayed_paths.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "base/error.h"
#include "base/units.h"
#include "binary/dwarf/source_lines.h"
#include "paths/tree/divergence.h"
#include "paths/tree/path_cut.h"
#include "sandbox/call_tracer.h"
#include "sandbox/recorded_memory.h"

namespace microflow {
namespace {

// Finds the function that contains an address, in one recorded address space.
class RoutineFinder {
 public:
  RoutineFinder(RecordedObjects& objects, std::vector<Mapping> mappings)
      : objects_(objects), mappings_(std::move(mappings)) {}

  const std::vector<Mapping>& mappings() const { return mappings_; }
  CodePlace at(uint64_t address) {
    const Routine*& routine = by_address_[address];
    if (routine == nullptr) routine = &find(address);
    return {address, routine};
  }

 private:
  const Routine& find(uint64_t address);

  RecordedObjects& objects_;
  std::vector<Mapping> mappings_;
  std::map<std::pair<uint64_t, uint64_t>, Routine> routines_;  // by origin and start
  std::unordered_map<uint64_t, const Routine*> by_address_;
};

const Routine& RoutineFinder::find(uint64_t address) {
  Routine routine;
  for (const Mapping& mapping : mappings_) {
    if (!mapping.object || !mapping.range.contains(Address(address))) continue;
    routine = routine_at(address, objects_.parsed(*mapping.object), mapping.path,
                         mapping.range.start.value() - mapping.file_offset);
  }
  return routines_.try_emplace({routine.origin, routine.start}, routine).first->second;
}

struct ReplayedTree {
  CallTree tree;
  int64_t instructions = 0;  // of the whole call, even if the tree ends early

  // The index of the call's own node. Node 0 is its caller.
  static constexpr int32_t kCall = 1;
  TracedCall call() const { return {tree, tree.nodes.at(kCall)}; }
};

CallTree tree_of(const Trace& trace, uint64_t entry, RoutineFinder& routines) {
  CallTreeBuilder builder;
  const CodePlace caller = routines.at(0);
  builder.add({BranchKind::kCall, 0, caller, routines.at(entry)});
  int64_t count = 0;
  for (size_t index = 0; index < trace.blocks.size(); ++index) {
    const Instruction& last = trace.blocks[index]->back().instruction;
    count += std::ssize(*trace.blocks[index]);
    if (index + 1 == trace.blocks.size()) {
      builder.add({trace.is_whole ? BranchKind::kReturn : BranchKind::kPause, count,
                   routines.at(last.address), caller});
      break;
    }
    const uint64_t next = trace.blocks[index + 1]->front().instruction.address;
    if (next == last.next() && (last.flow == Flow::kNext || last.flow == Flow::kConditionalJump))
      continue;
    const BranchKind kind = last.is_call()               ? BranchKind::kCall
                            : last.flow == Flow::kReturn ? BranchKind::kReturn
                                                         : BranchKind::kJump;
    builder.add({kind, count, routines.at(last.address), routines.at(next)});
  }
  return std::move(builder).finish();
}

class PathReplayer {
 public:
  PathReplayer(Recording& recording, const FunctionSummary& function)
      : recording_(recording), function_(function), objects_(recording) {}

  // Fails with the reason if the call cannot be replayed.
  CallPath path_of(const Call& call);

 private:
  ReplayedTree trace(Call call);
  void find_typical();
  std::string line_at(CodePlace place);

  Recording& recording_;
  const FunctionSummary& function_;
  RecordedObjects objects_;
  std::map<RowId, RoutineFinder> routines_;  // by address space
  std::map<RowId, SourceLines> lines_;       // by object
  bool has_sought_typical_ = false;
  std::optional<ReplayedTree> typical_;
};

ReplayedTree PathReplayer::trace(Call call) {
  const auto require_timeable = [](const Verdict& verdict) {
    if (can_be_timed(verdict.status)) return;
    fail("it cannot be replayed ({}{}{})", name_of(verdict.status),
         verdict.detail.empty() ? "" : ": ", verdict.detail);
  };
  require_timeable(call.verdict);
  RoutineFinder& routines =
      routines_.try_emplace(call.space, objects_, recording_.mappings(call.space)).first->second;
  RecordedMemory memory(objects_, routines.mappings());
  call.pages = recording_.pages(call.id);
  Sandbox sandbox;
  const CheckedCall checked = check_call(sandbox, memory, function_.function, call);
  require_timeable(checked.verdict);
  const Workload workload{&memory, sandbox.code_used(), {&checked}};
  CallTracer tracer(workload, TraceDetail::kBlocks);
  const Trace& traced = tracer.trace(checked);
  return {tree_of(traced, call.entry.value(), routines),
          static_cast<int64_t>(tracer.instruction_count(checked))};
}

// Chooses a typical call to compare with. It replays the few sampled calls nearest the median
// latency, and takes the one with the median instruction count. Latency alone is not enough,
// because the probes cannot rank calls that are shorter than the probes' jitter.
void PathReplayer::find_typical() {
  constexpr size_t kCandidates = 5;
  if (std::exchange(has_sought_typical_, true) || function_.raw_latency.count() == 0) return;
  // The extra 1% allows for the width of a histogram bucket.
  const double limit_ns = 1.01 * function_.raw_latency.unchecked_quantile(0.9);
  std::vector<const Call*> calls;
  for (const Call& call : function_.calls) {
    if (call.origin == Origin::kSampled && call.raw_latency_ns &&
        can_be_timed(call.verdict.status) &&
        static_cast<double>(*call.raw_latency_ns) <= limit_ns) {
      calls.push_back(&call);
    }
  }
  const double median_ns = function_.raw_latency.unchecked_quantile(0.5);
  std::ranges::stable_sort(calls, {}, [&](const Call* call) {
    return std::pair(call->verdict.status,
                     std::abs(static_cast<double>(*call->raw_latency_ns) - median_ns));
  });
  calls.resize(std::min(calls.size(), kCandidates));
  std::vector<ReplayedTree> trees;
  for (const Call* call : calls) {
    try {
      if (ReplayedTree tree = trace(*call); tree.call().is_whole())
        trees.push_back(std::move(tree));
    } catch (const Error&) {
      // Skip this call; the other candidates may replay.
    }
  }
  std::ranges::sort(trees, {}, &ReplayedTree::instructions);
  if (!trees.empty()) typical_ = std::move(trees[trees.size() / 2]);
}

std::string PathReplayer::line_at(CodePlace place) {
  for (const auto& [space, routines] : routines_) {
    for (const Mapping& mapping : routines.mappings()) {
      if (!mapping.object || mapping.path != place.routine->object) continue;
      return lines_.try_emplace(*mapping.object, objects_.parsed(*mapping.object))
          .first->second.at_file_offset(place.file_offset());
    }
  }
  return "";
}

CallPath PathReplayer::path_of(const Call& call) {
  const ReplayedTree slow = trace(call);
  CallPath path = cut_path(slow.tree, ReplayedTree::kCall, {.end = slow.instructions}, 0);
  path.source = PathSource::kReplayed;
  find_typical();
  path.divergence =
      describe_divergence(slow.call(), typical_ ? std::optional(typical_->call()) : std::nullopt,
                          [this](CodePlace place) { return line_at(place); });
  if (!path.divergence.empty()) path.divergence += ' ';
  if (!typical_) {
    path.divergence += "No typical call could be replayed to compare with.";
  } else {
    path.divergence +=
        fmt::format("It runs {}, against {}.", count_of(slow.instructions, "instruction"),
                    format_count(typical_->instructions));
  }
  return path;
}

}  // namespace

MissingPaths add_replayed_paths(Recording& recording, FunctionSummary& function, size_t count) {
  PathReplayer replayer(recording, function);
  MissingPaths missing;
  for (Tail& tail : std::span(function.tails).first(std::min(count, function.tails.size()))) {
    try {
      if (!tail.path) tail.path = replayer.path_of(function.call(tail.call));
    } catch (const Error& error) {
      missing[tail.call] = error.what();
    }
  }
  return missing;
}

}  // namespace microflow
