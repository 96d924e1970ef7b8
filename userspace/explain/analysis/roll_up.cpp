#include "explain/analysis/roll_up.h"

#include <algorithm>

namespace microflow {
namespace {

constexpr size_t kLeastCallsToContrast = 4;
constexpr size_t kMostDifferences = 20;

void accumulate(CallContrast::LineSide& sum, const CallContrast::LineSide& more, double weight) {
  sum.instructions += weight * more.instructions;
  sum.cycles += weight * more.cycles;
  sum.cache_misses += weight * more.cache_misses;
  sum.tlb_misses += weight * more.tlb_misses;
  sum.mispredictions += weight * more.mispredictions;
}

}  // namespace

void RollUp::add_instructions(const StudiedCall& call) {
  std::vector<CallContrast::LineSide> own(call.sampled.sites.size());
  for (StepIndex step = 0; step < call.timeline.steps.size(); ++step) {
    const StepEvents& events = call.timeline.steps[step].events;
    CallContrast::LineSide& counts = own[call.decoded.steps[step]];
    counts.cache_misses += events.data_level != Level::kL1 ? 1 : 0;
    counts.tlb_misses += events.data_translation == TlbResult::kPageWalk ? 1 : 0;
    counts.mispredictions += events.prediction == Prediction::kWrong ? 1 : 0;
  }
  const Attribution attribution = attribute(call.decoded, call.timeline);
  const double weight = call.sampled.weight;
  LineCosts& lines = line_costs_.emplace_back();
  for (InstructionIndex index = 0; index < own.size(); ++index) {
    const Site& site = call.sampled.sites[index];
    ExplainedInstruction& instruction = result_.instructions[site.code];
    const CycleSplit cycles = split_of(attribution.instructions[index]);
    own[index].instructions = static_cast<double>(attribution.executions[index]);
    own[index].cycles = cycles.total();
    accumulate(lines[site.line], own[index], 1);
    result_.lines[site.line].cycles.add(cycles, weight);
    instruction.cycles.add(cycles, weight);
    instruction.executions += weight * own[index].instructions;
    instruction.cache_misses += weight * own[index].cache_misses;
    instruction.tlb_misses += weight * own[index].tlb_misses;
    instruction.mispredictions += weight * own[index].mispredictions;
  }
}

void RollUp::add_wrong_paths(const StudiedCall& call) {
  WrongPathTotals& totals = result_.wrong_paths;
  const double weight = call.sampled.weight;
  for (const TimedStep& step : call.timeline.steps) {
    totals.count += step.events.prediction == Prediction::kWrong ? weight : 0;
    totals.evicted_lines += step.events.was_evicted_by_wrong_path ? weight : 0;
  }
  for (const WrongPathUse& use : call.timeline.wrong_paths) {
    totals.instructions += weight * use.instructions;
    totals.loads += weight * use.loads;
    totals.stores += weight * use.stores;
    totals.lines += weight * use.lines;
    totals.useful_lines += weight * use.useful_lines;
    totals.code_lines += weight * use.code_lines;
    totals.page_walks += weight * use.page_walks;
    totals.overwritten_returns += weight * use.overwritten_returns;
  }
}

void RollUp::add(const StudiedCall& call, const CriticalPath& path) {
  add_instructions(call);
  add_wrong_paths(call);
  const SampledCall& sampled = call.sampled;
  const double cycles = call.timeline.cycles();
  result_.calls.push_back({.id = sampled.subject->call.id,
                           .instructions = sampled.instruction_count,
                           .modelled_instructions = call.decoded.steps.size(),
                           .weight = sampled.weight,
                           .model_cycles = cycles,
                           .production_ns = sampled.subject->call.latency_ns});
  for (size_t wait = 0; wait < kWaitCount; ++wait)
    critical_cycles_.at(wait) += sampled.weight * static_cast<double>(path.cycles_by_wait.at(wait));
  const TopDown shares = modelled_top_down(call.decoded, call.timeline, core_);
  for (const auto share :
       {&TopDown::retiring, &TopDown::bad_speculation, &TopDown::front_end, &TopDown::back_end})
    result_.top_down.*share += sampled.weight * cycles * shares.*share;
}

void RollUp::finish() {
  std::map<std::string, CycleSplit> functions;
  for (const ExplainedLine& line : result_.lines) {
    if (line.cycles.total() == 0) continue;
    result_.cycles.add(line.cycles);
    functions[line.frame.function].add(line.cycles);
  }
  for (const auto& [name, cycles] : functions) result_.functions.push_back({name, cycles});
  std::ranges::stable_sort(result_.functions, std::greater(),
                           [](const ExplainedFunction& each) { return each.cycles.total(); });
  for (const auto share :
       {&TopDown::retiring, &TopDown::bad_speculation, &TopDown::front_end, &TopDown::back_end})
    result_.top_down.*share /= result_.cycles.total();
  for (size_t index = 0; index < kWaitCount; ++index) {
    const auto wait = static_cast<Wait>(index);
    if (critical_cycles_.at(index) > 0)
      result_.critical_path.push_back({name_of(wait), kind_of(wait), critical_cycles_.at(index)});
  }
  std::ranges::stable_sort(result_.critical_path, std::greater(), &CriticalWait::cycles);
}

// Slow calls are the slowest tenth as measured, and typical ones the middle half.
void RollUp::contrast_calls() {
  const std::vector<ExplainedCall>& calls = result_.calls;
  std::vector<size_t> order;
  std::vector<size_t> slow;
  for (size_t index = 0; index < calls.size(); ++index) {
    if (!calls[index].is_cut())
      (calls[index].id == result_.chosen_call ? slow : order).push_back(index);
  }
  if (order.size() < (result_.chosen_call ? 1 : kLeastCallsToContrast)) return;
  std::ranges::sort(order, {}, [&](size_t index) { return calls[index].measured_cycles; });
  const std::vector typical(order.begin() + std::ssize(order) / 4,
                            order.end() - std::ssize(order) / 4);
  if (!result_.chosen_call) slow.assign(order.end() - (std::ssize(order) + 9) / 10, order.end());
  if (slow.empty()) return;

  CallContrast& contrast = result_.contrast.emplace();
  std::map<uint32_t, CallContrast::Difference> lines;
  const auto add_group = [&](const std::vector<size_t>& group, CallContrast::Side& side,
                             auto line_side) {
    side.calls = group.size();
    const double weight = 1 / static_cast<double>(group.size());
    for (const size_t index : group) {
      side.instructions += weight * static_cast<double>(calls[index].instructions);
      side.model_cycles += weight * calls[index].model_cycles;
      side.measured_cycles += weight * calls[index].measured_cycles;
      for (const auto& [line, costs] : line_costs_[index]) {
        lines[line].line = line;
        accumulate(lines[line].*line_side, costs, weight);
      }
    }
  };
  add_group(slow, contrast.slow, &CallContrast::Difference::slow);
  add_group(typical, contrast.typical, &CallContrast::Difference::typical);
  for (const auto& [line, difference] : lines) {
    if (difference.extra_cycles() >= 1) contrast.lines.push_back(difference);
  }
  std::ranges::stable_sort(contrast.lines, std::greater(), &CallContrast::Difference::extra_cycles);
  contrast.lines.resize(std::min(contrast.lines.size(), kMostDifferences));
}

}  // namespace microflow
