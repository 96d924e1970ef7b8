#include "explain/explainer.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "explain/analysis/call_stacks.h"
#include "explain/analysis/experiments.h"
#include "explain/analysis/graph_rows.h"
#include "explain/analysis/occupancy.h"
#include "explain/analysis/sample_correction.h"
#include "explain/analysis/stall_roots.h"
#include "explain/source/source_map.h"

namespace microflow {
namespace {

constexpr double kMostModelError = 0.15;
// With few calls to average over, more runs are needed.
constexpr size_t kFewCalls = 20;
constexpr int kRunsForFewCalls = 25;
constexpr int kRunsForManyCalls = 10;
constexpr uint64_t kLongCall = 1'000'000;
// The size of a graph that is only drawn and not stored. The pipeline view shows fewer steps.
constexpr uint32_t kStepsToDraw = 400;
constexpr size_t kOccupancySamples = 400;

// The causes are those of the replayed state, which may lack what makes production slow.
void compare_with_production(ExplainResult& result) {
  constexpr double kMostRatio = 2;
  std::vector<double> ratios;
  for (const ExplainedCall& call : result.calls) {
    if (call.weight == 0 || !call.production_ns) continue;
    ratios.push_back(*call.production_ns /
                     std::max(call.measured_cycles * result.ns_per_cycle, result.resolution_ns));
  }
  if (result.chosen_call || result.shift || ratios.empty() || median(ratios) < kMostRatio) return;
  result.notes.push_back(
      fmt::format("In production these calls took about {:.0f} times as long, probes included, so "
                  "there may be causes there that this state lacks.",
                  median(ratios)));
}

}  // namespace

Explainer::Explainer(const ExplainContext& context, CallSample& sample, const Profile& production,
                     ExplainResult& result)
    : context_(context),
      core_(context.core.parameters),
      calls_(sample.studied()),
      result_(result),
      origins_(*sample.space().workload().memory),
      roll_up_(result, core_),
      causes_(result, context.choice.evicts_code()) {
  sample.map_to_source(origins_, result);
  add_source_text(context.options.source_directory, result);
  pass_.emplace(sample, std::bind_front(&ScenarioChoice::state_of, &context.choice),
                context.core.calibration.recipes, core_);
  outcomes_ = pass_->model(pass_->requests());
  StallRoots stalls;
  CallStacks stacks;
  StructUsage structs(origins_);
  SampleCorrection samples;
  for (size_t index = 0; index < calls_.size(); ++index) {
    context.progress.bar("modelling",
                         static_cast<double>(index) / static_cast<double>(calls_.size()));
    const StudiedCall call = model(index);
    const CriticalPath path = critical_path(call.decoded, call.timeline);
    roll_up_.add(call, path);
    if (call.sampled.weight == 0) continue;
    causes_.add(call, path);
    stalls.add(call);
    structs.add(call, result);
    if (!production.empty()) samples.add(call);
    if (context.options.wants_stacks) stacks.add(call);
    if (!context.options.replay.binary.empty()) line_profiles_.add(call, path, result);
  }
  roll_up_.finish();
  result.stalls = stalls.largest(result);
  result.stacks = stacks.folded(result);
  packings_ = structs.largest();
  for (const Packing& packing : packings_) result.structs.push_back(packing.use);
  samples.apply(samples_in(sample.space().mappings(), production), result);
  note_limits();
}

void Explainer::find_causes() {
  const CausePricer pricer(calls_, outcomes_, core_, result_);
  std::vector<PricedCause> nominees = causes_.nominees(pricer.affordable_nominees());
  for (const Packing& packing : packings_) {
    if (!packing.spared_lines.empty()) nominees.push_back(causes_.layout_cause(packing));
  }
  result_.wrong_paths.cost = pricer.cost_of_all_mispredictions();
  Experiments experiments(*pass_, calls_, core_, result_);
  experiments.plan(pricer.price(std::move(nominees), context_.progress), context_.progress);
  experiments.run(runs(), context_.tick_rate, context_.own_core, context_.progress);
  roll_up_.contrast_calls();
  judge_model();
  if (context_.options.wants_graphs || !context_.options.replay.output.empty()) add_graphs();
}

StudiedCall Explainer::model(size_t index) const {
  const DecodedCall& decoded = calls_[index]->decoded;
  return {*calls_[index], decoded, simulate(decoded, outcomes_[index], core_),
          find_loop_positions(decoded)};
}

int Explainer::runs() const {
  if (context_.options.replay.runs > 0) return context_.options.replay.runs;
  const bool are_few = context_.options.replay.call || calls_.size() < kFewCalls;
  const bool are_short = std::ranges::all_of(
      calls_, [](const SampledCall* call) { return call->instruction_count < kLongCall; });
  return are_few && are_short ? kRunsForFewCalls : kRunsForManyCalls;
}

void Explainer::judge_model() {
  bool is_cut = false;
  for (const ExplainedCall& call : result_.calls) {
    if (call.weight == 0 || !call.is_cut()) continue;
    is_cut = true;
    result_.warnings.push_back(fmt::format(
        "call {} runs {} instructions, and is cut after {}: the model has only those, and the "
        "measurement all",
        call.id, format_count(call.instructions), format_count(call.modelled_instructions)));
  }
  if (is_cut || !result_.measured_cycles) return;
  compare_with_production(result_);
  const double gap = result_.cycles.total() - *result_.measured_cycles;
  result_.model_error = gap / *result_.measured_cycles;
  if (std::abs(*result_.model_error) <= kMostModelError) return;
  result_.warnings.push_back(
      fmt::format("the model is {:.0f}% {} the measured time, {}",
                  100 * std::abs(*result_.model_error), gap > 0 ? "over" : "under",
                  std::abs(gap) * result_.ns_per_cycle > result_.resolution_ns
                      ? "so trust only the gains that were measured"
                      : "but the call is too short for the timer to tell which is right"));
}

void Explainer::add_graphs() {
  const auto add = [&](size_t index, const char* role) {
    const auto focus =
        result_.causes.empty() ? std::nullopt : std::optional(result_.causes.front().instruction);
    const ExplainOptions& options = context_.options;
    const StudiedCall call = model(index);
    CallGraph& graph = result_.graphs.emplace_back(
        graph_of(call, focus, options.replay.output.empty() ? kStepsToDraw : options.graph_steps));
    graph.role = role;
    graph.occupancy = occupancy_of(call.decoded, call.timeline, core_, kOccupancySamples);
    graph.capacity = capacity_of(core_);
  };
  std::vector<size_t> order;
  for (size_t index = 0; index < calls_.size(); ++index) {
    if (calls_[index]->weight > 0) order.push_back(index);
  }
  std::ranges::sort(order, {}, [&](size_t index) { return result_.calls[index].measured_cycles; });
  add(order[(order.size() - 1) / 2], result_.chosen_call ? "chosen" : "typical");
  if (order.size() > 1) add(order.back(), "slowest");
}

void Explainer::note_limits() {
  if (pass_->starts_cold()) {
    result_.notes.emplace_back(
        "Little stays in this machine's caches between passes over the calls, so each pass starts "
        "with them swept.");
  }
  if (core_.is_stand_in) {
    result_.notes.push_back(
        fmt::format("LLVM has no model of this CPU, so instructions that were not timed here take "
                    "the costs of {}.",
                    core_.cpu));
  }
  if (context_.core.was_shared) {
    result_.notes.emplace_back(
        "The core's sizes were measured without waiting long enough for it to be free, so they may "
        "be too small. They have not been kept for later runs.");
  }
  std::set<uint64_t> guessed;
  bool has_system_calls = false;
  for (const SampledCall* call : calls_) {
    has_system_calls |=
        call->subject->checked.emulates_system_calls ||
        std::ranges::any_of(call->subject->checked.tape_sites,
                            [](const auto& site) { return site.second.trap.empty(); });
    for (const DecodedInstruction& decoded : call->decoded.instructions) {
      if (decoded.cost.is_guess) guessed.insert(decoded.instruction.address);
    }
  }
  if (!guessed.empty()) {
    result_.notes.push_back(fmt::format("The cost of {} is a guess, since LLVM's model has none.",
                                        count_of(guessed.size(), "instruction")));
  }
  if (has_system_calls)
    result_.notes.emplace_back(
        "System calls are played back or emulated, and the model leaves the kernel out. For "
        "held calls, so does production's time.");
}

}  // namespace microflow
