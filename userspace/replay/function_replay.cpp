#include "replay/function_replay.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/units.h"
#include "replay/argument_edit.h"
#include "replay/build_verdict.h"
#include "replay/fit_trials.h"
#include "replay/space_replay.h"
#include "replay/tail_verdict.h"

namespace microflow {
namespace {

constexpr int kMostFits = 3;

// How the progress bar is shared out.
constexpr double kChecked = 0.25;
constexpr double kTraced = 0.35;
constexpr double kFitted = 0.55;

// For each run.
using Measurements = std::vector<std::vector<Measurement>>;

Experiment in_state(std::string name, const Conditions& conditions) {
  return {std::move(name),
          [conditions](std::mt19937_64&) -> const Conditions& { return conditions; }};
}

class Replayer {
 public:
  Replayer(ReplayContext& context, FunctionReplay& replayed)
      : context_(context),
        options_(context.options),
        replayed_(replayed),
        function_(replayed.production.function) {}

  void run(ReplayResult& result) {
    choose_subjects();
    check();
    if (!options_.binary.empty() && !load_builds()) return count_calls();
    if (!spaces_.empty() && options_.scenarios != std::vector{Scenario::kRecordedOrder}) trace();
    for (int attempt = 0; attempt == 0 || (attempt < kMostFits && has_machine_changed());
         ++attempt) {
      if (!spaces_.empty() && wants(Scenario::kFitted)) fit();
      plan_experiments();
      trial_ ? time_builds() : time_experiments();
      if (timer_ticks_.empty()) break;
      const Clock& clock = clock_.emplace(context_.tick_rate, timer_ticks_, chain_ticks_);
      result.timer_cost_ns = clock.timer.ticks * clock.ns_per_tick;
      result.ns_per_cycle = clock.ns_per_cycle();
    }
    count_calls();
    for (const Scenario scenario : options_.scenarios) report(scenario, result);
    if (trial_) return report_builds();
    for (const Tail& tail : replayed_.production.tails) {
      if (tail.call == options_.call && options_.settings.empty())
        replayed_.tail_verdict = judge_tail(tail, subjects_.front().checked.verdict, replayed_);
    }
  }

 private:
  bool wants(Scenario scenario) const {
    return std::ranges::count(options_.scenarios, scenario) > 0;
  }
  const Distribution& target() const {
    return replayed_.application ? *replayed_.application : replayed_.production.latency;
  }

  void show(const std::string& what, double from, double to, double fraction) {
    context_.progress.bar(fmt::format("{}: {}", what, function_.name),
                          from + (to - from) * fraction);
  }

  std::function<void()> call_counter(const char* what, double from, double to) {
    return [=, this, done = 0.0]() mutable {
      show(what, from, to, ++done / static_cast<double>(subjects_.size()));
    };
  }

  void choose_subjects() {
    for (const Call& call : replayed_.production.calls) {
      if (options_.call ? call.id != *options_.call : !is_in_mix(call)) continue;
      subjects_.push_back({call, {call.verdict}});
    }
    try {
      if (!options_.settings.empty()) edit_arguments(function_, options_.settings, subjects_);
    } catch (const Error& error) {
      fail("--set: {}", error.what());
    }
  }

  void check() {
    // A call that failed its shadow run has no pages, and keeps the reason it was given then.
    std::map<RowId, std::vector<Subject*>> by_space;
    for (Subject& subject : subjects_) {
      if (subject.timeable()) by_space[subject.call.space].push_back(&subject);
    }
    const std::function<void()> on_call = call_counter("checking", 0, kChecked);
    for (auto& [space, members] : by_space) {
      spaces_.emplace_back(function_, context_.objects, context_.recording, std::move(members))
          .check(on_call);
      if (spaces_.back().subjects().empty()) spaces_.pop_back();
    }
  }

  // False if they cannot be tried, which only a gate puts up with.
  bool load_builds() {
    try {
      trial_.emplace(context_.builds, function_, context_.objects, context_.recording, spaces_);
    } catch (const Error& error) {
      if (!options_.gate) throw;
      replayed_.build = {error.what()};
      return false;
    }
    trial_->check_and_trace(options_.custom ? options_.custom->rules : std::vector<CacheRule>(),
                            [this, done = 0.0]() mutable {
                              show("checking both builds", kChecked, kChecked + 0.05,
                                   ++done / static_cast<double>(4 * subjects_.size()));
                            });
    for (const std::string& warning : trial_->warnings()) context_.progress.warn(warning);
    return true;
  }

  void trace() {
    const std::vector<CacheRule> rules =
        options_.custom ? options_.custom->rules : std::vector<CacheRule>();
    const std::function<void()> on_call = call_counter("tracing", kChecked, kTraced);
    for (SpaceReplay& space : spaces_) {
      for (const auto& [reason, count] : space.trace(rules, on_call)) {
        replayed_.notes.push_back(
            fmt::format("{} could not be traced: {}.", count_of(count, "call"), reason));
      }
    }
    if (const auto count = std::ranges::count_if(
            subjects_, [](const Subject& each) { return !each.footprint.is_whole; })) {
      replayed_.notes.push_back(fmt::format(
          "{} too long to trace whole, so conditions cover only the lines touched early on.",
          count_of(count, "call")));
    }
    for (size_t index = 0; index < rules.size(); ++index) {
      const auto is_behind = [&](const Line& line) {
        return line.source == static_cast<int8_t>(index);
      };
      if (std::ranges::none_of(subjects_, [&](const Subject& each) {
            return std::ranges::any_of(each.footprint.lines, is_behind);
          })) {
        context_.progress.warn(
            fmt::format("{} touches no lines behind {}", function_.name, rules[index].target));
      }
    }
  }

  Recipes recipes_for(const Conditions& conditions) {
    if (!context_.calibration) context_.calibration = calibrate(context_.own_core);
    for (std::string& doubt : context_.calibration->doubts_about(conditions)) {
      doubt += '.';
      if (std::ranges::count(replayed_.notes, doubt) == 0) replayed_.notes.push_back(doubt);
    }
    return context_.calibration->recipes;
  }

  SpaceReplay& largest_space() {
    return *std::ranges::max_element(
        spaces_, {}, [](const SpaceReplay& each) { return each.subjects().size(); });
  }

  void fit() {
    fit_.reset();
    SpaceReplay& space = largest_space();
    std::vector<Subject*> half;
    for (size_t index = 0; index < space.subjects().size(); index += 2) {
      if (space.subjects()[index]->footprint.instruction_count > 0)
        half.push_back(space.subjects()[index]);
    }
    why_no_fit_ = obstacle_to_fitting(target()).value_or(
        half.size() < kLeastCallsToFit / 2 ? fmt::format("a fit takes {} calls", kLeastCallsToFit)
                                           : "");
    if (!options_.settings.empty())
      why_no_fit_ = "production's latencies are not those of changed arguments";
    if (!why_no_fit_.empty()) return;

    training_.insert(half.begin(), half.end());
    FitTrials runs(space, half, recipes_ = recipes_for({}), context_.tick_rate);
    const EventCounts counts =
        comparable_counts(replayed_.production, replayed_.application.has_value());
    try {
      fit_ = runs.fit_to(target(), counts,
                         [&](double done) { show("fitting", kTraced, kFitted, done); });
    } catch (const Error& error) {
      why_no_fit_ = error.what();
    }
    space.rest();
  }

  // Whether the fitted state no longer times the training calls as it did when it was chosen.
  bool has_machine_changed() const {
    constexpr double kMostChange = 0.1;
    if (!fit_ || trial_) return false;
    const auto is_training = [&](const Subject& each) { return training_.contains(&each); };
    const Distribution latency =
        summarize(measurements_, "", experiments_of(Scenario::kFitted), is_training).latency;
    return latency.count() > 0 && error_of_fit(target(), latency) > fit_->error + kMostChange;
  }

  std::vector<size_t> experiments_of(Scenario scenario) const {
    std::vector<size_t> own;
    for (size_t index = 0; index < experiments_.size(); ++index) {
      if (experiments_[index].first == scenario) own.push_back(index);
    }
    return own;
  }

  void plan_custom() {
    const Conditions& conditions = options_.custom.value();
    if (!spaces_.empty()) recipes_ = recipes_for(conditions);
    const Experiment plain = in_state(name_of(Scenario::kCustom), conditions);
    const auto& [code, stack] = options_.alignments;
    if (code.empty() && stack.empty()) experiments_.emplace_back(Scenario::kCustom, plain);
    for (const uint64_t offset : code) {
      experiments_.emplace_back(
          Scenario::kCustom,
          Experiment{fmt::format("code+{}", offset), plain.conditions, offset, {}});
    }
    for (const uint64_t offset : stack) {
      experiments_.emplace_back(
          Scenario::kCustom,
          Experiment{fmt::format("stack-{}", offset), plain.conditions, {}, offset});
    }
  }

  // Those that repeat calls come last, since they train the predictors for whatever follows.
  void plan_experiments() {
    experiments_.clear();
    if (wants(Scenario::kRecordedOrder))
      experiments_.emplace_back(Scenario::kRecordedOrder,
                                Experiment{name_of(Scenario::kRecordedOrder)});
    if (fit_) {
      for (size_t index = 0; index < fit_->states.size(); ++index) {
        if (fit_->weights[index] > 0.05) recipes_for(fit_->states[index]);
      }
      experiments_.emplace_back(Scenario::kFitted,
                                in_fitted_states(name_of(Scenario::kFitted), *fit_));
    }
    if (wants(Scenario::kAdverse))
      experiments_.emplace_back(Scenario::kAdverse,
                                in_state(name_of(Scenario::kAdverse), Conditions::adverse()));
    if (wants(Scenario::kCustom)) plan_custom();
    if (wants(Scenario::kBest))
      experiments_.emplace_back(Scenario::kBest, in_state(name_of(Scenario::kBest), {}));
  }

  std::vector<Experiment> all_experiments() const {
    std::vector<Experiment> all;
    for (const auto& [scenario, experiment] : experiments_) all.push_back(experiment);
    return all;
  }

  void add_clock_readings(const TimingSession& session) {
    std::ranges::copy(session.timer_ticks(), std::back_inserter(timer_ticks_));
    std::ranges::copy(session.chain_ticks(), std::back_inserter(chain_ticks_));
    std::ranges::copy(session.widths(), std::back_inserter(context_.widths));
  }

  void time_builds() {
    const std::vector<Experiment> all = all_experiments();
    measurements_.assign(all.size(), Measurements(options_.runs));
    baseline_measurements_ = measurements_;
    for (int run = 0; run < options_.runs; ++run) {
      show(fmt::format("run {} of {}, both builds", run + 1, options_.runs), kFitted, 1,
           static_cast<double>(run) / options_.runs);
      auto pairs = trial_->run(run, all, recipes_,
                               [&](const TimingSession& session) { add_clock_readings(session); });
      for (size_t index = 0; index < all.size(); ++index) {
        baseline_measurements_[index][run] = std::move(pairs[index][0]);
        measurements_[index][run] = std::move(pairs[index][1]);
      }
    }
  }

  // Slower inputs are sought in the last scenario, which is the steadiest.
  void report_builds() {
    BuildResult& build =
        replayed_.build.emplace(trial_->result(replayed_.production.latency.quantile(0.99)));
    if (!clock_ || experiments_.empty()) return;
    std::map<RowId, PairedCall> calls;
    for (int run = 0; run < options_.runs; ++run) {
      const std::vector<Measurement>& timings = measurements_.back()[run];
      for (size_t index = 0; index < timings.size(); ++index) {
        if (!timings[index].refusal.empty()) continue;
        PairedCall& call = calls[timings[index].subject->call.id];
        call.new_ns.push_back(ns_of(timings[index]));
        call.baseline_ns.push_back(ns_of(baseline_measurements_.back()[run][index]));
      }
    }
    build.slower_in = experiments_.back().second.name;
    build.slower = find_slower_calls(calls, clock_->resolution_ns());
  }

  void time_experiments() {
    const std::vector<Experiment> all = all_experiments();
    measurements_.assign(all.size(), Measurements(options_.runs));
    const auto passes = static_cast<double>(options_.runs * spaces_.size() * all.size());
    double done = 0;
    for (int run = 0; run < options_.runs; ++run) {
      for (SpaceReplay& space : spaces_) {
        space.begin_run(all, recipes_);
        for (size_t index = 0; index < all.size(); ++index) {
          show(fmt::format("run {} of {}, {}", run + 1, options_.runs, all[index].name), kFitted, 1,
               done++ / passes);
          std::ranges::move(space.measure(all[index], space.subjects(), run),
                            std::back_inserter(measurements_[index][run]));
        }
        add_clock_readings(space.session());
        space.rest();
      }
    }
    if (spaces_.empty()) return;
    show("counting", kFitted, 1, 1);
    counters_ = context_.counting.count(largest_space(), all, recipes_);
  }

  void count_calls() {
    const auto p99 = replayed_.production.latency.quantile(0.99);
    for (const Subject& subject : subjects_) {
      replayed_.replayed.add(subject.checked.verdict);
      if (subject.timeable() && subject.checked.emulates_system_calls)
        ++replayed_.calls_with_emulated_syscalls;
      if (!p99 || subject.call.latency_ns.value_or(0) <= *p99) continue;
      ++replayed_.tail_calls;
      if (!subject.timeable()) ++replayed_.tail_calls_excluded;
    }
  }

  double ns_of(const Measurement& measurement) const {
    return clock_->ns(measurement.ticks) / measurement.calls;
  }

  ScenarioResult summarize(const std::vector<Measurements>& all, const std::string& name,
                           const std::vector<size_t>& experiments,
                           const std::function<bool(const Subject&)>& includes = {}) const {
    ScenarioResult result{.name = name, .runs = std::vector<Distribution>(options_.runs)};
    std::set<const Subject*> timed;
    std::set<const Subject*> refused;
    uint32_t least_calls = UINT32_MAX;
    for (const size_t experiment : experiments) {
      for (int run = 0; run < options_.runs; ++run) {
        for (const Measurement& each : all[experiment][run]) {
          if (!each.subject->timeable() || (includes && !includes(*each.subject))) continue;
          (each.refusal.empty() ? timed : refused).insert(each.subject);
          if (!each.refusal.empty()) {
            result.reason = each.refusal;
            continue;
          }
          result.latency.add(ns_of(each), each.subject->call.weight);
          result.runs[run].add(ns_of(each), each.subject->call.weight);
          result.disturbed += each.is_disturbed ? 1 : 0;
          least_calls = std::min(least_calls, each.calls);
        }
      }
    }
    result.calls = timed.size();
    result.left_out = refused.size();
    if (experiments.size() == 1 && !counters_.empty() && !includes)
      result.counters = counters_[experiments.front()];
    // One call's own spread is all that there is to tell of it.
    result.latency.set_repetitions(
        options_.call ? 1 : std::max<int>(options_.runs * experiments.size(), 1));
    if (clock_) result.latency.set_resolution(clock_->resolution_ns() / least_calls);
    return result;
  }

  std::string state_text(Scenario scenario) const {
    switch (scenario) {
      case Scenario::kBest: return Conditions().text();
      case Scenario::kAdverse: return Conditions::adverse().text();
      case Scenario::kCustom: return options_.custom->text();
      case Scenario::kFitted: return fit_ ? fit_->text() : "";
      default: return "as the calls before it leave the machine";
    }
  }

  void add_executions(const Measurements& runs, const std::string& name,
                      ReplayResult& result) const {
    for (int run = 0; run < options_.runs; ++run) {
      for (const Measurement& each : runs[run]) {
        const Verdict& verdict = each.subject->checked.verdict;
        if (!each.subject->timeable() || !each.refusal.empty()) continue;
        const std::string detail = each.is_disturbed              ? "disturbed"
                                   : !each.subject->group.empty() ? each.subject->group
                                                                  : verdict.detail;
        result.executions.push_back(
            {each.subject->call.id, name, run, verdict.status, detail, ns_of(each)});
      }
    }
    for (const Subject& subject : subjects_) {
      const Verdict verdict =
          (trial_ ? trial_->obstacle_for(subject) : std::nullopt).value_or(subject.checked.verdict);
      if (!can_be_timed(verdict.status))
        result.executions.push_back({subject.call.id, name, 0, verdict.status, verdict.detail, {}});
    }
  }

  void report(Scenario scenario, ReplayResult& result) {
    const std::string name = name_of(scenario);
    const std::vector<size_t> own = experiments_of(scenario);
    std::vector<ScenarioResult>& rows = replayed_.scenarios;
    rows.emplace_back(summarize(measurements_, name, own)).state = state_text(scenario);
    if (trial_) {
      ScenarioResult baseline = summarize(baseline_measurements_, name, own);
      rows.back().baseline = std::move(baseline.latency);
      rows.back().baseline_runs = std::move(baseline.runs);
    }
    if (scenario == Scenario::kFitted && !fit_) rows.back().reason = why_no_fit_;
    if (scenario == Scenario::kFitted && fit_) {
      const auto is_held_out = [&](const Subject& each) { return !training_.contains(&each); };
      replayed_.fit = judge_fit(
          *fit_, target(),
          summarize(trial_ ? baseline_measurements_ : measurements_, name, own, is_held_out)
              .latency);
    }
    for (const size_t index : own) {
      const std::string& part = experiments_[index].second.name;
      const std::string full_name = part == name ? name : fmt::format("{} {}", name, part);
      add_executions(measurements_[index], full_name, result);
      if (trial_) add_executions(baseline_measurements_[index], full_name + "-baseline", result);
      if (part != name)
        rows.emplace_back(summarize(measurements_, full_name, {index})).is_part = true;
    }
    std::set<std::string> groups = {""};
    for (const Subject& subject : subjects_) {
      if (!groups.insert(subject.group).second) continue;
      const auto is_member = [&](const Subject& each) { return each.group == subject.group; };
      rows.emplace_back(summarize(measurements_, name + " " + subject.group, own, is_member))
          .is_part = true;
    }
  }

  ReplayContext& context_;
  const ReplayOptions& options_;
  FunctionReplay& replayed_;
  const Function& function_;

  std::vector<Subject> subjects_;
  std::deque<SpaceReplay> spaces_;
  Recipes recipes_;
  std::set<const Subject*> training_;
  std::optional<Fit> fit_;
  std::string why_no_fit_;
  std::vector<std::pair<Scenario, Experiment>> experiments_;
  std::vector<Measurements> measurements_;           // for each experiment
  std::vector<CounterResult> counters_;              // likewise
  std::vector<Measurements> baseline_measurements_;  // likewise
  std::optional<BuildTrial> trial_;
  std::vector<double> timer_ticks_;
  std::vector<double> chain_ticks_;
  std::optional<Clock> clock_;
};

}  // namespace

void replay_function(ReplayContext& context, FunctionReplay& replayed, ReplayResult& result) {
  Replayer(context, replayed).run(result);
}

}  // namespace microflow
