#include "replay/replay.h"

#include <sched.h>

#include <algorithm>

#include "base/clock.h"
#include "base/cpu_set.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/writer.h"
#include "replay/recorded_memory.h"
#include "replay/timer.h"
#include "replay/timing.h"

namespace microflow {
namespace {

constexpr std::array kScenarioNames = {"recorded-order", "best"};

const char* name_of(Scenario scenario) { return kScenarioNames.at(static_cast<size_t>(scenario)); }

// One call on its way through a replay.
struct Subject {
  const Call* call = nullptr;
  CheckedCall checked;
  std::map<Scenario, std::vector<double>> ticks;  // one for each run

  bool timeable() const { return can_be_timed(checked.verdict.status); }
};

struct Repetitions {
  size_t warm_up;
  size_t timed;
};

Repetitions repetitions_for(Scenario scenario, const Call& call) {
  if (scenario == Scenario::kRecordedOrder) return {0, 1};
  // A long call warms itself as it goes.
  return call.raw_latency_ns.value_or(0) > 200 * kMicrosecond ? Repetitions{1, 1}
                                                              : Repetitions{6, 3};
}

// The calls that one function received in one address space.
class SpaceReplay {
 public:
  SpaceReplay(const Function& function, RecordedMemory memory, std::vector<Subject*> subjects,
              Progress& progress)
      : function_(function),
        memory_(std::move(memory)),
        subjects_(std::move(subjects)),
        progress_(progress) {}

  void check(Recording& recording) {
    Sandbox sandbox;
    size_t done = 0;
    for (Subject* subject : subjects_) {
      progress_.status(fmt::format("{}: checking call {} of {}", function_.name,
                                   format_count(++done), format_count(subjects_.size())));
      Call call = *subject->call;
      call.pages = recording.pages(call.id);
      subject->checked = check_call(sandbox, memory_, function_, call);
    }
    code_ = sandbox.code_used();
  }

  // Returns timings of the timer itself.
  std::vector<double> time(const std::vector<Scenario>& scenarios, const std::string& label) {
    std::erase_if(subjects_, [](const Subject* subject) { return !subject->timeable(); });
    if (subjects_.empty()) return {};
    std::vector<const CheckedCall*> calls;
    calls.reserve(subjects_.size());
    for (const Subject* subject : subjects_) calls.push_back(&subject->checked);
    progress_.status(fmt::format("{}: {}, restoring memory", function_.name, label));
    TimingSession session(memory_, code_, calls);
    // A new process has cold page tables and predictors, which production did not.
    session.run(calls);
    for (const Scenario scenario : kOrder) {
      if (std::ranges::find(scenarios, scenario) == scenarios.end()) continue;
      progress_.status(fmt::format("{}: {}, timing {}", function_.name, label, name_of(scenario)));
      time_scenario(session, scenario);
    }
    return session.timer_ticks();
  }

 private:
  // `best` would train the predictors for whatever came after it.
  static constexpr std::array kOrder = {Scenario::kRecordedOrder, Scenario::kBest};

  void time_scenario(TimingSession& session, Scenario scenario) {
    std::vector<const CheckedCall*> schedule;
    for (const Subject* subject : subjects_) {
      const auto [warm_up, timed] = repetitions_for(scenario, *subject->call);
      schedule.insert(schedule.end(), warm_up + timed, &subject->checked);
    }
    const std::vector<Timing> timings = session.run(schedule);
    auto timing = timings.begin();
    for (Subject* subject : subjects_) {
      const auto [warm_up, timed] = repetitions_for(scenario, *subject->call);
      std::vector<double> ticks;
      for (size_t i = 0; i < warm_up + timed; ++i, ++timing) {
        subject->checked.verdict = timing->failure.value_or(subject->checked.verdict);
        if (i >= warm_up) ticks.push_back(timing->ticks);
      }
      subject->ticks[scenario].push_back(median(ticks));
    }
  }

  const Function& function_;
  RecordedMemory memory_;
  std::vector<Subject*> subjects_;
  Progress& progress_;
  std::set<Address> code_;
};

class Replayer {
 public:
  Replayer(const ReplayOptions& options, Recording& recording, Progress& progress)
      : options_(options), recording_(recording), progress_(progress), objects_(recording) {}

  void add(FunctionSummary production, ReplayResult& result) {
    FunctionReplay& replayed = result.functions.emplace_back();
    replayed.production = std::move(production);
    std::vector<Subject> subjects = choose_subjects(replayed.production);
    const std::vector<double> timer_ticks = execute(replayed.production.function, subjects);
    const TimerCost timer = timer_ticks.empty() ? TimerCost{} : estimate_timer_cost(timer_ticks);
    const double ns_per_tick = tick_rate_.ns_per_tick();
    if (!timer_ticks.empty()) result.timer_cost_ns = timer.ticks * ns_per_tick;
    const auto to_ns = [&](double ticks) { return (ticks - timer.ticks) * ns_per_tick; };

    count_calls(subjects, replayed);
    for (const Scenario scenario : options_.scenarios) {
      Distribution latency;
      latency.set_resolution(timer.uncertainty_ticks * ns_per_tick);
      for (Subject& subject : subjects) {
        const Verdict& verdict = subject.checked.verdict;
        Execution execution{subject.call->id, name_of(scenario), 0,
                            verdict.status,   verdict.detail,    {}};
        if (!subject.timeable()) {
          result.executions.push_back(execution);
          continue;
        }
        // The median over fresh processes leaves out this machine's own interruptions.
        latency.add(to_ns(median(subject.ticks[scenario])), subject.call->weight);
        for (const double ticks : subject.ticks[scenario]) {
          execution.latency_ns = to_ns(ticks);
          result.executions.push_back(execution);
          ++execution.repetition;
        }
      }
      replayed.scenarios.push_back({name_of(scenario), std::move(latency)});
    }
  }

 private:
  std::vector<Subject> choose_subjects(const FunctionSummary& production) const {
    std::vector<Subject> subjects;
    for (const Call& call : production.calls) {
      if (options_.call ? call.id != *options_.call : !stands_for_production(call.origin)) continue;
      Subject& subject = subjects.emplace_back();
      subject.call = &call;
      subject.checked.verdict = call.verdict;
    }
    return subjects;
  }

  // Returns timings of the timer itself.
  std::vector<double> execute(const Function& function, std::vector<Subject>& subjects) {
    // A call that failed its shadow run has no pages, and keeps the reason it was given then.
    std::map<RowId, std::vector<Subject*>> by_space;
    for (Subject& subject : subjects) {
      if (subject.timeable()) by_space[subject.call->space].push_back(&subject);
    }
    std::vector<double> timer_ticks;
    for (auto& [space, members] : by_space) {
      SpaceReplay replay(function, RecordedMemory(objects_, recording_.mappings(space)),
                         std::move(members), progress_);
      replay.check(recording_);
      for (int run = 1; run <= options_.runs; ++run) {
        const auto ticks =
            replay.time(options_.scenarios, fmt::format("run {} of {}", run, options_.runs));
        timer_ticks.insert(timer_ticks.end(), ticks.begin(), ticks.end());
      }
    }
    return timer_ticks;
  }

  static void count_calls(const std::vector<Subject>& subjects, FunctionReplay& replayed) {
    const auto p99 = replayed.production.latency.quantile(0.99);
    for (const Subject& subject : subjects) {
      replayed.replayed.add(subject.checked.verdict);
      if (subject.timeable() && subject.checked.emulates_system_calls) {
        ++replayed.calls_with_emulated_syscalls;
      }
      if (!p99 || subject.call->latency_ns.value_or(0) <= *p99) continue;
      ++replayed.tail_calls;
      if (!subject.timeable()) ++replayed.tail_calls_excluded;
    }
  }

  const ReplayOptions& options_;
  Recording& recording_;
  Progress& progress_;
  RecordedObjects objects_;
  TickRate tick_rate_;
};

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
  const CaptureMode mode = functions.front().run.capture;
  if (mode == CaptureMode::kNone || mode == CaptureMode::kArgs) {
    fail(
        "{} was recorded with --capture {}, so it has no memory to replay calls on; record with "
        "--capture live",
        options.input, name_of(mode));
  }
  if (std::ranges::all_of(functions, [](const auto& function) { return function.calls.empty(); })) {
    fail("{} holds no captured calls to replay; `report` says why", options.input);
  }
  return functions;
}

void save(RecordingWriter& writer, const ReplayResult& result, int64_t started_unix_ns) {
  Run run;
  run.kind = "replay";
  run.started_unix_ns = started_unix_ns;
  run.host = result.host;
  run.labels["cpu"] = std::to_string(result.cpu);
  const RowId id = writer.add_run(run);
  for (const Execution& execution : result.executions) writer.add_execution(id, execution);
  writer.publish();
  writer.finish(id);
}

}  // namespace

std::vector<Scenario> parse_scenarios(std::string_view text) {
  std::vector<Scenario> scenarios;
  for (const std::string_view name : split(text, ',')) {
    const auto* found = std::ranges::find(kScenarioNames, trim(name));
    if (found == kScenarioNames.end()) {
      fail("'{}' is not a scenario; those are {}", name,
           join({kScenarioNames.begin(), kScenarioNames.end()}, ", "));
    }
    const auto scenario = static_cast<Scenario>(found - kScenarioNames.begin());
    if (std::ranges::find(scenarios, scenario) == scenarios.end()) scenarios.push_back(scenario);
  }
  return scenarios;
}

ReplayResult replay(const ReplayOptions& options, Progress& progress) {
  const int64_t started_unix_ns = clock_ns(CLOCK_REALTIME);
  Recording recording(options.input);
  std::vector<FunctionSummary> functions = choose_functions(recording, options);
  std::optional<RecordingWriter> writer;
  if (!options.output.empty()) {
    if (is_same_file(options.input, options.output) ||
        is_same_file(options.input, options.output + ".old")) {
      fail("writing {} would replace the input; choose another name", options.output);
    }
    writer.emplace(options.output, &recording);
  }

  ReplayResult result;
  result.host = this_host();
  result.cpu = options.cpu.value_or(::sched_getcpu());
  result.runs = options.runs;
  warn_about_cpu(functions.front().run.host, result.host, progress);
  // Runners inherit this. We sleep while they run.
  const ScopedPin pin(result.cpu);
  if (!pin.pinned()) fail("CPU {} is offline or not available to this process", result.cpu);

  Replayer replayer(options, recording, progress);
  for (FunctionSummary& function : functions) replayer.add(std::move(function), result);
  if (writer) save(*writer, result, started_unix_ns);
  return result;
}

}  // namespace microflow
