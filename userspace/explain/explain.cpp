#include "explain/explain.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "explain/analysis/call_stacks.h"
#include "explain/analysis/experiments.h"
#include "explain/analysis/graph_rows.h"
#include "explain/analysis/roll_up.h"
#include "explain/analysis/source_map.h"
#include "explain/analysis/stall_roots.h"
#include "explain/scenario_choice.h"
#include "os/cpu_set.h"
#include "os/quiet_cpu.h"
#include "recording/explain_store.h"
#include "recording/writer.h"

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

// Chooses the function in which production spent the most time, preferring those with calls that
// can be replayed.
FunctionSummary busiest_function(Recording& recording, const ReplayOptions& options,
                                 std::vector<std::string>& notes) {
  std::vector<FunctionSummary> functions = choose_functions(recording, options);
  const auto busiest = std::ranges::max_element(functions, {}, [](const FunctionSummary& each) {
    double total_ns = 0;
    for (const auto& [ns, weight] : each.latency.weights()) total_ns += ns * weight;
    const auto can_run = [](const Call& call) { return can_be_timed(call.verdict.status); };
    return std::tuple(std::ranges::any_of(each.calls, can_run), !each.calls.empty(), total_ns);
  });
  if (functions.size() > 1) {
    notes.push_back(fmt::format("Of {}, {} took the most time; -e and --call choose another.",
                                count_of(functions.size(), "recorded function"),
                                busiest->function.name));
  }
  return std::move(*busiest);
}

class Explainer {
 public:
  Explainer(const ExplainOptions& options, const ScenarioPass& pass,
            const std::vector<const SampledCall*>& calls, const CoreParameters& core,
            ExplainResult& result)
      : options_(options),
        pass_(pass),
        calls_(calls),
        core_(core),
        result_(result),
        outcomes_(pass.model(pass.requests())) {}

  void run(const TickRate& tick_rate, OwnCore& own_core, Progress& progress) {
    RollUp roll_up(result_, core_);
    CauseFinder causes(result_);
    StallRoots stalls;
    CallStacks stacks;
    for (size_t index = 0; index < calls_.size(); ++index) {
      progress.bar("modelling", static_cast<double>(index) / static_cast<double>(calls_.size()));
      const StudiedCall call = model(index);
      const CriticalPath path = critical_path(call.decoded, call.timeline);
      roll_up.add(call, path);
      if (call.sampled.weight == 0) continue;
      causes.add(call, path);
      stalls.add(call);
      if (options_.wants_stacks) stacks.add(call);
    }
    roll_up.finish();
    result_.stalls = stalls.largest(result_);
    result_.stacks = stacks.folded(result_);

    Experiments experiments(pass_, calls_, core_, result_);
    experiments.plan(causes.price(calls_, outcomes_, core_, progress), progress);
    experiments.run(runs(), tick_rate, own_core, progress);
    roll_up.contrast_calls();
    judge_model();
    if (options_.wants_graphs || !options_.replay.output.empty()) add_graphs();
  }

 private:
  StudiedCall model(size_t index) const {
    const DecodedCall& decoded = calls_[index]->decoded;
    return {*calls_[index], decoded, code_indexes_of(decoded, result_),
            simulate(decoded, outcomes_[index], core_), find_loop_positions(decoded)};
  }

  int runs() const {
    if (options_.replay.runs > 0) return options_.replay.runs;
    const bool are_few = options_.replay.call || calls_.size() < kFewCalls;
    const bool are_short = std::ranges::all_of(
        calls_, [](const SampledCall* call) { return call->instruction_count < kLongCall; });
    return are_few && are_short ? kRunsForFewCalls : kRunsForManyCalls;
  }

  void judge_model() {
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
    const double gap = result_.cycles.total() - *result_.measured_cycles;
    result_.model_error = gap / *result_.measured_cycles;
    if (std::abs(*result_.model_error) > kMostModelError &&
        std::abs(gap) * result_.ns_per_cycle > result_.resolution_ns) {
      result_.warnings.push_back(fmt::format(
          "the model is {:.0f}% {} the measured time, so trust only the gains that were measured",
          100 * std::abs(*result_.model_error), gap > 0 ? "over" : "under"));
    }
  }

  void add_graph(size_t index, const char* role) {
    const auto focus =
        result_.causes.empty() ? std::nullopt : std::optional(result_.causes.front().instruction);
    const uint32_t steps = options_.replay.output.empty() ? kStepsToDraw : options_.graph_steps;
    result_.graphs.emplace_back(graph_of(model(index), focus, steps)).role = role;
  }

  void add_graphs() {
    std::vector<size_t> order;
    for (size_t index = 0; index < calls_.size(); ++index) {
      if (calls_[index]->weight > 0) order.push_back(index);
    }
    std::ranges::sort(order, {},
                      [&](size_t index) { return result_.calls[index].measured_cycles; });
    add_graph(order[(order.size() - 1) / 2], result_.chosen_call ? "chosen" : "typical");
    if (order.size() > 1) add_graph(order.back(), "slowest");
  }

  const ExplainOptions& options_;
  const ScenarioPass& pass_;
  const std::vector<const SampledCall*>& calls_;
  const CoreParameters& core_;
  ExplainResult& result_;
  std::vector<Outcomes> outcomes_;  // for each call
};

void note_model_limits(const std::vector<const SampledCall*>& calls, const CoreParameters& core,
                       ExplainResult& result) {
  if (core.is_stand_in)
    result.notes.push_back(
        fmt::format("There is no model of this CPU, so that of {} stands in.", core.cpu));
  std::set<uint64_t> guessed;
  bool has_system_calls = false;
  for (const SampledCall* call : calls) {
    has_system_calls |=
        call->subject->checked.emulates_system_calls ||
        std::ranges::any_of(call->subject->checked.tape_sites,
                            [](const auto& site) { return site.second.trap.empty(); });
    for (const DecodedInstruction& decoded : call->decoded.instructions) {
      if (decoded.cost.is_guess) guessed.insert(decoded.instruction.address);
    }
  }
  if (!guessed.empty()) {
    result.notes.push_back(fmt::format("The cost of {} is a guess, since LLVM's model has none.",
                                       count_of(guessed.size(), "instruction")));
  }
  if (has_system_calls)
    result.notes.emplace_back(
        "System calls are played back or emulated, and the model leaves the kernel out. For "
        "held calls, so does production's time.");
}

void save_explanation(RecordingWriter& writer, const ExplainResult& result,
                      int64_t started_unix_ns) {
  const RowId run =
      writer.add_run({.kind = "explain", .started_unix_ns = started_unix_ns, .host = result.host});
  store_explanation(writer.database(), run, result);
  writer.publish();
  writer.finish(run);
}

}  // namespace

ExplainResult explain(const ExplainOptions& options, Progress& progress) {
  const ReplayOptions& replay = options.replay;
  const int64_t started_unix_ns = clock_ns(CLOCK_REALTIME);
  Recording recording(replay.input);
  ExplainResult result{.chosen_call = replay.call, .host = this_host()};
  const FunctionSummary function = busiest_function(recording, replay, result.notes);
  ScenarioChoice choice(replay, function, progress);
  std::optional<RecordingWriter> writer;
  if (!replay.output.empty()) {
    refuse_to_replace(replay.input, replay.output);
    writer.emplace(replay.output, &recording);
  }
  warn_about_cpu(function.run.host, result.host, progress);
  const int cpu = replay.cpu ? *replay.cpu : choose_quiet_cpu();
  // The runner processes inherit this CPU affinity.
  const ScopedPin pin(cpu);
  if (!pin.pinned()) fail("CPU {} is offline or not available to this process", cpu);
  const SiblingWatch siblings(cpu);

  TickRate tick_rate;
  progress.status("calibrating");
  // Give calibration a third of the waiting time, and keep the rest for the measurements.
  OwnCore own_core(options.wait_ns / 3);
  own_core.bring_up_to_speed();
  const Calibration calibration = calibrate_closely(own_core);
  const CoreParameters core = calibrated(host_core(), calibration, own_core);
  own_core.add_patience(options.wait_ns / 3 * 2);
  RecordedObjects objects(recording);
  CallSample sample(recording, objects, function, choice.sample_request(), core, progress);
  choice.settle(sample, calibration, tick_rate, progress);
  const ScenarioPass pass(sample, std::bind_front(&ScenarioChoice::state_of, &choice),
                          calibration.recipes, core);

  result.function_id = function.function.id;
  result.function = function.function.name;
  result.scenario = name_of(choice.scenario());
  result.state = choice.state_text();
  result.core = core.cpu;
  result.checked = sample.checked();
  result.production = choice.target();
  for (const auto* notes : {&choice.notes(), &sample.notes()})
    result.notes.insert(result.notes.end(), notes->begin(), notes->end());
  if (pass.starts_cold()) {
    result.notes.emplace_back(
        "Little stays in this machine's caches between passes over the calls, so each pass starts "
        "with them swept.");
  }
  note_model_limits(sample.studied(), core, result);
  map_to_source(sample.studied(), objects, sample.space().mappings(), result);
  add_source_text(options.source_directory, result);
  Explainer(options, pass, sample.studied(), core, result).run(tick_rate, own_core, progress);

  for (const std::string& warning : siblings.warnings()) progress.warn(warning);
  for (const std::string& warning : result.warnings) progress.warn(warning);
  if (writer) save_explanation(*writer, result, started_unix_ns);
  return result;
}

}  // namespace microflow
