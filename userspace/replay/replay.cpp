#include "replay/replay.h"

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "import/fit_target.h"
#include "os/cpu_set.h"
#include "os/quiet_cpu.h"
#include "recording/summary.h"
#include "recording/writer.h"
#include "replay/builds/build_verdict.h"
#include "replay/function_replay.h"

namespace microflow {
namespace {

void settle_scenarios(ReplayOptions& options) {
  std::vector<Scenario>& scenarios = options.scenarios;
  const auto has = [&](Scenario scenario) { return std::ranges::count(scenarios, scenario) > 0; };
  if (has(Scenario::kCustom) || (scenarios.empty() && !options.settings.empty()))
    options.conditions();
  if (scenarios.empty() && !options.custom) {
    scenarios = {Scenario::kBest, Scenario::kRecordedOrder, Scenario::kFitted, Scenario::kAdverse};
    if (options.call) std::erase(scenarios, Scenario::kFitted);
  }
  if (options.custom && !has(Scenario::kCustom)) scenarios.push_back(Scenario::kCustom);
  if (!options.fit_to.empty() && !has(Scenario::kFitted)) scenarios.push_back(Scenario::kFitted);

  Conditions latency = options.custom.value_or(Conditions());
  if (std::exchange(latency.is_throughput, false) && latency.text() != Conditions().text()) {
    fail(
        "--mode throughput repeats each call, which warms everything: leave out --cache, --branch "
        "and --tlb");
  }
}

void settle_builds(ReplayOptions& options) {
  if (options.binary.empty()) {
    if (!options.baseline.empty() || options.gate || options.gate_time_ns || options.min_verified ||
        !options.ignored_writes.empty() || !options.new_members.empty())
      fail(
          "--baseline, --min-verified, --ignore-writes, --new-member and a gate are for --binary, "
          "which names the new build");
    return;
  }
  if (std::ranges::count(options.ignored_writes, "") > 0)
    fail("--ignore-writes needs the name of a variable or a member");
  if (!options.settings.empty() || !options.alignments.empty() || options.counters)
    fail("--binary cannot be used with --set, --align or --counters");
  if (options.gate_time_ns && (!options.gate || options.runs != 0))
    fail("--gate-time is for a gate, and without -r, which fixes the number of runs");
  if (options.gate) {
    options.comparison.quantiles =
        with_gated_quantiles(options.comparison.quantiles, *options.gate);
  }
  const bool gates_prediction = options.gate && options.scenarios.empty() && !options.custom;
  if (gates_prediction && options.runs == 0 && !options.gate_time_ns)
    options.gate_time_ns = 50 * kSecond;
  // By default, run each of four code alignments four times.
  if (options.runs == 0) options.runs = 16;
  options.counters.emplace();
  if (options.scenarios.empty() && !options.custom)
    options.scenarios = {Scenario::kBest, Scenario::kFitted, Scenario::kAdverse};
}

void save(RecordingWriter& writer, const ReplayResult& result, int64_t started_unix_ns) {
  Run run;
  run.kind = "replay";
  run.started_unix_ns = started_unix_ns;
  run.host = result.host;
  run.cpu = result.cpu;
  run.clock = result.clock();
  const RowId id = writer.add_run(run);
  for (const Execution& execution : result.executions) writer.add_execution(id, execution);
  writer.publish();
  writer.finish(id);
}

}  // namespace

void warn_about_cpu(const Host& recorded, const Host& here, Progress& progress) {
  if (recorded.cpu_signature != here.cpu_signature) {
    progress.warn(fmt::format("recorded on {} ({}), replaying on {} ({}): times will differ",
                              recorded.cpu_model, recorded.cpu_signature, here.cpu_model,
                              here.cpu_signature));
  }
  if (const auto missing = missing_cpu_features(recorded, here); !missing.empty()) {
    progress.warn(
        fmt::format("this CPU lacks {}; calls that need them cannot run", join(missing, ", ")));
  }
}

std::vector<FunctionSummary> choose_functions(Recording& recording, const ReplayOptions& options) {
  std::vector<FunctionSummary> functions = summarize(recording, options.function);
  if (options.call) {
    std::erase_if(functions, [&](const FunctionSummary& function) {
      return std::ranges::find(function.calls, *options.call, &Call::id) == function.calls.end();
    });
    if (functions.empty()) {
      fail("{} has no call {}; `report --calls` lists them", options.input, *options.call);
    }
  }
  const auto lacks_memory = [](const FunctionSummary& function) {
    return function.run.capture == CaptureMode::kNone || function.run.capture == CaptureMode::kArgs;
  };
  if (const Run& run = functions.front().run; std::ranges::all_of(functions, lacks_memory)) {
    if (run.stripped != Strip::kNothing)
      fail("{} is a stripped copy, so it has no memory to replay calls on", options.input);
    fail(
        "{} was recorded with --capture {}, so it has no memory to replay calls on; record with "
        "--capture live",
        options.input, name_of(run.capture));
  }
  std::erase_if(functions, lacks_memory);
  if (std::ranges::all_of(functions, [](const auto& function) { return function.calls.empty(); })) {
    fail("{} holds no captured calls to replay; `report` says why", options.input);
  }
  return functions;
}

std::optional<Distribution> imported_fit_target(const ReplayOptions& options, Progress& progress) {
  if (options.fit_to.empty()) return std::nullopt;
  return read_fit_target(options.fit_to, options.fit_to_format, progress);
}

ReplayResult replay(ReplayOptions options, Progress& progress) {
  const bool has_chosen = !options.scenarios.empty() || options.custom;
  settle_builds(options);
  settle_scenarios(options);
  const std::vector<Scenario> gated = has_chosen ? options.scenarios : std::vector<Scenario>();
  // A single call needs more runs, since its median comes from them alone.
  if (options.runs == 0) options.runs = options.call ? 7 : 3;
  const int64_t started_unix_ns = clock_ns(CLOCK_REALTIME);
  Recording recording(options.input);
  std::vector<FunctionSummary> functions = choose_functions(recording, options);
  const std::optional<Distribution> application = imported_fit_target(options, progress);
  if (functions.size() > 1 && (application || !options.settings.empty())) {
    fail("{} is for one function, and {} has {}; choose with -e",
         application ? "--fit-to" : "--set", options.input, functions.size());
  }
  std::optional<RecordingWriter> writer;
  if (!options.output.empty()) {
    refuse_to_replace(options.input, options.output);
    writer.emplace(options.output, &recording);
  }

  ReplayResult result;
  result.host = this_host();
  result.cpu = options.cpu ? *options.cpu : choose_quiet_cpu();
  result.runs = options.runs;
  std::set<std::string> cpus_seen;
  for (const FunctionSummary& function : functions) {
    if (cpus_seen.insert(function.run.host.cpu_signature).second)
      warn_about_cpu(function.run.host, result.host, progress);
  }
  // Runners inherit this CPU. We sleep while they run, so we do not disturb them.
  const ScopedPin pin(result.cpu);
  if (!pin.pinned()) fail("CPU {} is offline or not available to this process", result.cpu);

  const SiblingWatch siblings(result.cpu);
  ReplayContext context{options,
                        recording,
                        progress,
                        RecordedObjects(recording),
                        Counting(options.counters, result.cpu),
                        open_builds(options.baseline, options.binary)};
  for (FunctionSummary& function : functions) {
    replay_function(context,
                    result.functions.emplace_back(
                        FunctionReplay{std::move(function), options.call, application}),
                    result);
  }
  // This also measures the core's full width, in case its other thread was busy during every
  // timing.
  context.own_core.bring_up_to_speed();
  context.own_core.learn(context.widths);
  if (!context.widths.empty())
    result.shared_core_share = context.own_core.shared_share(context.widths);
  result.binary = options.binary;
  result.baseline = options.baseline;
  if (!options.binary.empty()) judge_builds(options, gated, result);
  result.events = context.counting.names();
  result.uncounted = context.counting.unavailable();
  for (const std::string& warning : siblings.warnings()) progress.warn(warning);
  if (context.calibration && !context.calibration->detects_interrupts) {
    progress.warn(
        "interrupts cannot be detected on this machine, so disturbed timings are not flagged");
  }
  if (writer) save(*writer, result, started_unix_ns);
  return result;
}

}  // namespace microflow
