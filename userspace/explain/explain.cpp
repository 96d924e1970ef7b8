#include "explain/explain.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "explain/build_explanation.h"
#include "os/cpu_set.h"
#include "os/quiet_cpu.h"
#include "recording/explain_store.h"
#include "recording/writer.h"

namespace microflow {
namespace {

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
  if (replay.binary.empty() &&
      (!replay.baseline.empty() || !replay.ignored_writes.empty() || !replay.new_members.empty()))
    fail(
        "--baseline, --ignore-writes and --new-member are for --binary, which names the new build");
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
  const MeasuredCore core = measure_core(own_core, 2 * options.wait_ns);
  own_core.add_patience(options.wait_ns / 3 * 2);
  RecordedObjects objects(recording);
  CallSample sample(recording, objects, function, choice.sample_request(), core.parameters,
                    progress);
  choice.settle(sample, core.calibration, tick_rate, progress);

  result.function_id = function.function.id;
  result.function = function.function.name;
  result.scenario = name_of(choice.scenario());
  result.state = choice.state_text();
  result.core = core.parameters.cpu;
  result.parameters = measured_parameters(core.parameters);
  result.checked = sample.checked();
  result.production = choice.target();
  for (const auto* notes : {&choice.notes(), &sample.notes()})
    result.notes.insert(result.notes.end(), notes->begin(), notes->end());
  const ExplainContext context{options, choice, core, tick_rate, own_core, progress};
  if (replay.binary.empty()) {
    // One call says nothing of where all of production's calls spend their time.
    Explainer(context, sample, replay.call ? Profile() : function.profile, result).find_causes();
  } else {
    explain_new_build(context, function.function, sample, objects, recording, result);
  }

  for (const std::string& warning : siblings.warnings()) progress.warn(warning);
  for (const std::string& warning : result.warnings) progress.warn(warning);
  if (writer) save_explanation(*writer, result, started_unix_ns);
  return result;
}

}  // namespace microflow
