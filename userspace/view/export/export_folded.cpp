// Folded stacks, as flame graph tools read them: frames joined by semicolons, then nanoseconds.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "paths/findings/findings.h"
#include "view/explain_output.h"
#include "view/export/export.h"
#include "view/text/path_text.h"

namespace microflow {
namespace {

using FoldedStacks = std::map<std::string, double>;

// The output grows with the square of the stack's depth. Time in frames deeper than this is added
// to their ancestor at this depth.
constexpr size_t kDeepestFolded = 128;

void fold_causes(const Tail& tail, const std::string& stack, FoldedStacks& stacks) {
  for (const CauseShare& share : tail.causes) {
    const std::string below = fmt::format("{};[{}]", stack, name_of(share.cause));
    // A cause's `detail` describes only its longest span, so the details are taken from the spans.
    int64_t left = share.duration_ns;
    for (const TailSpan& span : tail.spans) {
      // Page faults are not split by detail, because each has a different address.
      if (span.cause != share.cause || span.detail.empty() || span.cause == Cause::kPageFault)
        continue;
      const int64_t taken = std::min(left, span.duration_ns);
      stacks[below + ';' + folded_frame(span.detail)] += static_cast<double>(taken);
      left -= taken;
    }
    stacks[below] += static_cast<double>(left);
  }
}

// A folded line holds self time, so each frame's time is added to its own line and subtracted from
// its parent's.
void fold_frames(const CallPath& path, const std::string& stack, FoldedStacks& stacks) {
  std::vector<std::string> open;
  for (const PathFrame& frame : std::span(path.frames).subspan(call_frame_of(path))) {
    if (static_cast<size_t>(frame.depth) > std::min(open.size(), kDeepestFolded)) continue;
    open.resize(frame.depth);
    const auto duration_ns = static_cast<double>(frame.end - frame.start);
    const std::string name = folded_frame(frame.is_gap ? "[" + frame.name + "]" : frame.name);
    if (!open.empty()) stacks[open.back()] -= duration_ns;
    open.push_back(open.empty() ? stack : open.back() + ';' + name);
    stacks[open.back()] += duration_ns;
  }
}

void fold_tails(const FunctionSummary& summary, const std::string& name, FoldedStacks& stacks) {
  for (const Tail& tail : summary.tails) {
    std::string stack = folded_frame(summary.run.command);
    for (auto caller = tail.callers.rbegin(); caller != tail.callers.rend(); ++caller)
      stack += ';' + folded_frame(caller->name);
    stack += ';' + name;
    // A replayed path counts instructions and has no times, so only an Intel PT path can be used.
    if (tail.path && tail.path->source == PathSource::kPt && !tail.path->frames.empty()) {
      fold_frames(*tail.path, stack, stacks);
    } else {
      fold_causes(tail, stack, stacks);
    }
  }
}

// Returns whether the function has sampled stacks.
bool fold_sampled(const FunctionSummary& summary, const std::string& name, FoldedStacks& stacks) {
  const std::vector<StackWeight> sampled = find_tail_causes(summary).stacks;
  for (const StackWeight& stack : sampled) {
    std::string frames = name;
    for (const std::string& frame : std::span(stack.frames).subspan(1))
      frames += ';' + folded_frame(frame);
    const std::string command = folded_frame(summary.run.command);
    stacks[fmt::format("{};[slow calls];{}", command, frames)] += stack.slow_ns;
    stacks[fmt::format("{};[typical calls];{}", command, frames)] += stack.typical_ns;
  }
  return !sampled.empty();
}

}  // namespace

std::string folded_frame(std::string_view name) {
  std::string frame = printable(name);
  std::ranges::replace(frame, ';', ':');
  return frame.empty() ? "[unknown]" : frame;
}

std::string export_folded(const ExportSource& source) {
  const std::vector<std::string> names = distinct_names(source.functions, folded_frame);
  const bool has_tails =
      std::ranges::any_of(source.functions, [](const auto& each) { return !each.tails.empty(); });
  const auto is_sampled = [](const FunctionSummary& each) {
    // Intel PT shows more than samples can.
    return !each.stacks.frames.empty() && std::ranges::none_of(each.tails, [](const Tail& tail) {
      return tail.path && tail.path->source == PathSource::kPt;
    });
  };
  source.progress.note(
      std::ranges::any_of(source.functions, is_sampled)
          ? "The times are estimates for the whole recording, from its sampled stacks."
      : has_tails ? "The stacks are those of the slow calls that were kept."
                  : "Only the slow calls of `record --tail` have stacks. This is "
                    "each function's estimated total time.");
  FoldedStacks stacks;
  for (size_t index = 0; const FunctionSummary& summary : source.functions) {
    const std::string& name = names[index++];
    if (is_sampled(summary) && fold_sampled(summary, name, stacks)) continue;
    if (has_tails) {
      fold_tails(summary, name, stacks);
    } else if (const auto total_ns = estimated_total_ns(summary.latency)) {
      stacks[folded_frame(summary.run.command) + ';' + name] = *total_ns;
    } else {
      source.progress.warn(name + " is left out: its calls are too short for probes to time");
    }
  }
  std::string text;
  for (const auto& [stack, ns] : stacks) {
    if (ns >= 1) text += fmt::format("{} {:.0f}\n", stack, ns);
  }
  return text;
}

std::string explain_folded(const ExplainResult& result) {
  const auto calls = static_cast<double>(std::ranges::count_if(
      result.calls, [](const ExplainedCall& call) { return call.weight > 0; }));
  std::string text;
  for (const FoldedStack& stack : result.stacks) {
    std::vector<std::string> frames;
    frames.reserve(stack.frames.size());
    for (const std::string& frame : stack.frames) frames.push_back(folded_frame(frame));
    if (const auto cycles = std::llround(calls * stack.cycles); cycles > 0)
      text += fmt::format("{} {}\n", join(frames, ";"), cycles);
  }
  return text;
}

}  // namespace microflow
