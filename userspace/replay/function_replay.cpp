#include "replay/function_replay.h"

#include "base/error.h"
#include "replay/build_race.h"
#include "replay/tail_verdict.h"

namespace microflow {
namespace {

void replay_recorded_build(Replayer& replayer, const ReplayOptions& options,
                           FunctionReplay& replayed, ReplayResult& result) {
  constexpr int kMostFits = 3;
  replayer.trace();
  Replayer::Timings timings;
  for (int attempt = 0; attempt < kMostFits; ++attempt) {
    timings = replayer.time_experiments(replayer.plan_experiments());
    if (!replayer.read_clock(result) || !replayer.has_machine_changed(timings)) break;
  }
  replayer.report(timings, nullptr, result);
  for (const Tail& tail : replayed.production.tails) {
    if (tail.call == options.call && options.settings.empty())
      replayed.tail_verdict =
          judge_tail(tail, replayer.subjects().front().checked.verdict, replayed);
  }
}

}  // namespace

void replay_function(ReplayContext& context, FunctionReplay& replayed, ReplayResult& result) {
  const ReplayOptions& options = context.options;
  const Function& function = replayed.production.function;
  if (function.region &&
      (!options.alignments.empty() || (options.custom && options.custom->is_throughput))) {
    fail("{} is a part of a function, so it cannot be moved by --align or run back to back",
         function.name);
  }
  Replayer replayer(context, replayed);
  replayer.check();
  if (options.binary.empty()) return replay_recorded_build(replayer, options, replayed, result);

  std::optional<BuildTrial> trial;
  try {
    trial.emplace(context.builds, function, context.objects, context.recording, replayer.spaces(),
                  options);
    trial->check_and_trace(replayer.cache_rules(), [&, done = 0.0]() mutable {
      replayer.show("checking both builds", Replayer::kChecked, Replayer::kChecked + 0.05,
                    ++done / static_cast<double>(5 * replayer.subjects().size()));
    });
    for (const std::string& warning : trial->warnings()) context.progress.warn(warning);
  } catch (const Error& error) {
    // With a gate, a build that cannot be tried is not an error: the gate is undecided.
    if (!options.gate) throw;
    replayed.build = {error.what()};
    return replayer.count_calls();
  }
  BuildRace(replayer, *trial, context, replayed).run(result);
}

}  // namespace microflow
