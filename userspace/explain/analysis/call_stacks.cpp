#include "explain/analysis/call_stacks.h"

#include <algorithm>

namespace microflow {
namespace {

// The folded output grows with the square of the stack depth, so deeper calls are counted as if
// they were made at this depth.
constexpr size_t kDeepestStack = 128;

}  // namespace

void CallStacks::add(const StudiedCall& call) {
  std::vector<uint32_t> open = {0};
  for (StepIndex step = 0; step < call.decoded.steps.size(); ++step) {
    const CallSite site{open.back(), call.code_at(step)};
    cycles_[site] += call.sampled.weight * time_charged_to(call.timeline, step).cycles();
    const Instruction& instruction = call.decoded.at(step).instruction;
    if (instruction.flow == Flow::kReturn && open.size() > 1) open.pop_back();
    if (!instruction.is_call()) continue;
    if (open.size() > kDeepestStack) {
      open.push_back(open.back());
      continue;
    }
    const auto [stack, is_new] = stacks_.try_emplace(site, callers_.size());
    if (is_new) callers_.push_back(site);
    open.push_back(stack->second);
  }
}

std::vector<FoldedStack> CallStacks::folded(const ExplainResult& result) const {
  std::map<std::vector<std::string>, double> totals;
  for (const auto& [leaf, cycles] : cycles_) {
    std::vector<std::string> frames;  // the innermost first
    if (std::string source = result.instructions[leaf.second].source(); !source.empty())
      frames.push_back(std::move(source));
    for (CallSite site = leaf;; site = callers_[site.first]) {
      const std::vector<SourceFrame>& inlined = result.instructions[site.second].frames;
      for (auto frame = inlined.rbegin(); frame != inlined.rend(); ++frame)
        frames.push_back(frame->function);
      if (site.first == 0) break;
    }
    // After a tail call, the function that was recorded is no longer on the stack.
    if (!result.function.starts_with(frames.back())) frames.push_back(result.function);
    frames.back() = result.function;
    std::ranges::reverse(frames);
    totals[frames] += cycles;
  }
  std::vector<FoldedStack> stacks;
  stacks.reserve(totals.size());
  for (const auto& [frames, cycles] : totals) stacks.push_back({frames, cycles});
  return stacks;
}

}  // namespace microflow
