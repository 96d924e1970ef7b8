#include "explain/build_explanation.h"

#include "base/error.h"
#include "base/units.h"
#include "explain/analysis/experiments.h"
#include "replay/builds/build_trial.h"

namespace microflow {
namespace {

// The calls that did not run alike in both builds, or could not be traced in one.
std::set<RowId> calls_to_leave_out(BuildTrial& trial, const CallSample& recorded,
                                   const std::string& binary, ExplainResult& result) {
  std::map<RowId, int> traced;
  for (const size_t side : {0, 1}) {
    for (const Subject* subject : trial.side(side).subjects())
      traced[subject->call.id] += subject->footprint.instruction_count > 0 ? 1 : 0;
  }
  std::set<RowId> left_out;
  std::string reason = "it cannot be traced";
  bool has_any = false;
  for (const SampledCall& call : recorded.calls()) {
    const RowId id = call.subject->call.id;
    const std::optional<Verdict> obstacle = trial.obstacle_for(*call.subject);
    if (obstacle && shows_wrong_code(obstacle->status)) {
      fail_with_hint(fmt::format("{} does not do what the recorded build does: call {} {}", binary,
                                 id, obstacle->detail),
                     "`replay --binary` lists the differences, and --ignore-writes accepts one.");
    }
    if (obstacle) reason = obstacle->detail;
    if (obstacle || traced[id] < 2) left_out.insert(id);
    has_any |= call.weight > 0 && !left_out.contains(id);
  }
  if (!has_any) fail("no call runs in both builds: {}", reason);
  if (!left_out.empty())
    result.notes.push_back(fmt::format("{} did not run in both builds: {}.",
                                       count_of(left_out.size(), "call"), reason));
  return left_out;
}

// This moves the builds' code from run to run, so it must come after all other use of them.
std::optional<MeasuredGain> time_in_turns(const ExplainContext& context, BuildTrial& trial,
                                          const CallSample& sample, int runs) {
  // By side, then by call, then by run.
  std::array<std::map<RowId, std::vector<double>>, 2> ticks;
  for (int run = 0; run < runs; ++run) {
    context.progress.bar("timing both builds", 1.0 * run / runs);
    std::vector<double> timer;
    const BuildTrial::Pairs pairs =
        trial
            .run(run, {context.choice.experiment()}, context.core.calibration.recipes,
                 [&](const TimingSession& session) { timer = session.timer_ticks(); })
            .front();
    for (size_t side = 0; side < pairs.size(); ++side) {
      for (const Measurement& each : pairs.at(side)) {
        if (each.refusal.empty())
          ticks.at(side)[each.subject->call.id].push_back(each.ticks -
                                                          estimate_timer_cost(timer).ticks);
      }
    }
  }
  std::array<std::vector<std::vector<double>>, 2> timings;
  std::vector<double> weights;
  double whole = 0;
  for (const SampledCall* call : sample.studied()) {
    const RowId id = call->subject->call.id;
    if (std::ssize(ticks[0][id]) < runs) continue;
    for (size_t side = 0; side < timings.size(); ++side)
      timings.at(side).push_back(ticks.at(side)[id]);
    whole += weights.emplace_back(call->weight) * typical_timing(ticks[0][id]);
  }
  if (whole <= 0) return std::nullopt;
  return gain_between(timings[0], timings[1], weights, whole);
}

}  // namespace

void explain_new_build(const ExplainContext& context, const Function& function,
                       CallSample& recorded, RecordedObjects& objects, Recording& recording,
                       ExplainResult& result) {
  const ReplayOptions& options = context.options.replay;
  const BuildFiles files = open_builds(options.baseline, options.binary);
  BuildTrial trial(files, function, objects, recording, recorded.recorded_spaces(), options);
  context.progress.status("checking both builds");
  trial.check_and_trace(context.choice.sample_request().rules, [] {});
  for (const std::string& warning : trial.warnings()) context.progress.warn(warning);
  trial.relate_footprints();
  const std::set<RowId> left_out = calls_to_leave_out(trial, recorded, options.binary, result);

  CallSample old_calls(recorded, trial.side(0), left_out, context.core.parameters,
                       context.progress);
  ExplainResult old_result;
  const auto old_lines = Explainer(context, old_calls, {}, old_result).line_profiles();
  CallSample new_calls(recorded, trial.side(1), left_out, context.core.parameters,
                       context.progress);
  Explainer explainer(context, new_calls, {}, result);
  explainer.find_causes();

  BuildShift& shift = result.shift.emplace(compare_lines(old_lines, explainer.line_profiles()));
  shift.binary = options.binary;
  shift.model_cycles = {old_result.cycles.total(), result.cycles.total()};
  if (result.measured_cycles)
    shift.measured_gain = time_in_turns(context, trial, new_calls, explainer.runs());
}

}  // namespace microflow
