#include "replay/replayer.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "replay/fit/fit_trials.h"
#include "replay/fit/tail_split.h"
#include "replay/scenarios/argument_edit.h"

namespace microflow {
namespace {

std::string layout_luck_note(const std::vector<ScenarioResult>& layouts, size_t moved_callees) {
  if (moved_callees == 0) {
    return "No callee was moved: the calls reach none by a direct call within the same object, or "
           "only ones with jump tables. The `callees` rows differ by noise alone.";
  }
  const auto median = [](const ScenarioResult& each) {
    return each.latency.quantile(0.5).value_or(0);
  };
  const auto [fastest, slowest] = std::ranges::minmax_element(layouts, {}, median);
  std::string text =
      fmt::format("Over {} of {}, p50 is from {} to {}.", count_of(layouts.size(), "layout"),
                  count_of(moved_callees, "callee"), format_duration(median(*fastest)),
                  format_duration(median(*slowest)));
  const auto low = fastest->interval(0.5);
  const auto high = slowest->interval(0.5);
  if (!low || !high || median(*fastest) <= 0) return text;
  if (low->second >= high->first) return text + " That is within the noise between runs.";
  return fmt::format("{} So a difference of {} between two builds can be layout luck.", text,
                     format_percentage(median(*slowest) / median(*fastest) - 1));
}

}  // namespace

bool Replayer::wants(Scenario scenario) const {
  return std::ranges::count(options_.scenarios, scenario) > 0;
}

void Replayer::show(const std::string& what, double from, double to, double fraction) {
  context_.progress.bar(fmt::format("{}: {}", what, function_.name), from + (to - from) * fraction);
}

std::function<void()> Replayer::call_counter(const char* what, double from, double to) {
  return [=, this, done = 0.0]() mutable {
    show(what, from, to, ++done / static_cast<double>(subjects_.size()));
  };
}

void Replayer::choose_subjects() {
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

void Replayer::check() {
  choose_subjects();
  // A call that failed its shadow run has no pages, and keeps the reason it was given then.
  std::map<RowId, std::vector<Subject*>> by_space;
  for (Subject& subject : subjects_) {
    if (subject.timeable()) by_space[subject.call.space].push_back(&subject);
  }
  const std::function<void()> on_call = call_counter("checking", 0, kChecked);
  for (auto& [space, members] : by_space) {
    spaces_.emplace_back(function_, context_.objects, context_.recording, std::move(members))
        .check(on_call);
  }
  reject_other_work();
  for (SpaceReplay& space : spaces_) space.drop_failed_calls();
  spaces_.remove_if([](const SpaceReplay& space) { return space.subjects().empty(); });
}

// The recorder does this too, but only as it finishes, and older ones did not.
void Replayer::reject_other_work() {
  const FunctionSummary& production = replayed_.production;
  std::vector<Subject*> judged;
  std::vector<WorkEvidence> evidence;
  for (Subject& subject : subjects_) {
    if (!subject.timeable() || !subject.checked.work) continue;
    judged.push_back(&subject);
    evidence.push_back({*subject.checked.work, subject.call.latency_ns.value_or(0),
                        production.latency.resolution() + production.nested_cost_ns});
  }
  for (const size_t index : find_other_work(evidence))
    judged[index]->checked.verdict = other_work_verdict();
}

std::vector<CacheRule> Replayer::cache_rules() const {
  return options_.custom ? options_.custom->rules : std::vector<CacheRule>();
}

void Replayer::trace() {
  if (spaces_.empty() || options_.scenarios == std::vector{Scenario::kRecordedOrder}) return;
  const std::vector<CacheRule> rules = cache_rules();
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

Recipes Replayer::recipes_for(const Conditions& conditions) {
  if (!context_.calibration) context_.calibration = calibrate(context_.own_core);
  for (std::string& doubt : context_.calibration->doubts_about(conditions)) {
    doubt += '.';
    if (std::ranges::count(replayed_.notes, doubt) == 0) replayed_.notes.push_back(doubt);
  }
  return context_.calibration->recipes;
}

SpaceReplay& Replayer::largest_space() {
  return *std::ranges::max_element(spaces_, {},
                                   [](const SpaceReplay& each) { return each.subjects().size(); });
}

void Replayer::fit() {
  fit_.reset();
  SpaceReplay& space = largest_space();
  std::vector<Subject*> half;
  for (size_t index = 0; index < space.subjects().size(); index += 2) {
    if (space.subjects()[index]->footprint.instruction_count > 0)
      half.push_back(space.subjects()[index]);
  }
  std::set<RowId> replayable;
  for (const Subject& subject : subjects_) {
    if (subject.timeable()) replayable.insert(subject.call.id);
  }
  fit_target_ = choose_fit_target(replayed_.production, replayed_.application, replayable);
  why_no_fit_ = fit_target_.obstacle.value_or("");
  if (why_no_fit_.empty() && half.size() < kLeastCallsToFit / 2)
    why_no_fit_ = fmt::format("a fit takes {} calls", kLeastCallsToFit);
  if (!options_.settings.empty())
    why_no_fit_ = "production's latencies are not those of changed arguments";
  if (!why_no_fit_.empty()) return;

  training_.insert(half.begin(), half.end());
  FitTrials runs(space, half, recipes_ = recipes_for({}), context_.tick_rate);
  const EventCounts counts = comparable_counts(
      replayed_.production, replayed_.application.has_value() || fit_target_.is_partial);
  try {
    fit_ = runs.fit_to(fit_target_, counts, fit_target_.profile,
                       [&](double done) { show("fitting", kTraced, kFitted, done); });
  } catch (const Error& error) {
    why_no_fit_ = error.what();
  }
  space.rest();
}

bool Replayer::has_machine_changed(const Timings& timings) const {
  constexpr double kMostChange = 0.1;
  if (!fit_) return false;
  const auto is_training = [&](const Subject& each) { return training_.contains(&each); };
  const Distribution latency =
      summarize(timings, "", experiments_of(Scenario::kFitted), is_training).latency;
  return latency.count() > 0 && error_of_fit(fit_target_, latency) > fit_->error + kMostChange;
}

std::vector<size_t> Replayer::experiments_of(Scenario scenario) const {
  std::vector<size_t> own;
  for (size_t index = 0; index < experiments_.size(); ++index) {
    if (experiments_[index].first == scenario) own.push_back(index);
  }
  return own;
}

void Replayer::plan_custom() {
  const Conditions& conditions = options_.custom.value();
  if (!spaces_.empty()) recipes_ = recipes_for(conditions);
  const Experiment plain = in_state(name_of(Scenario::kCustom), conditions);
  const auto& [code, stack, callees] = options_.alignments;
  if (options_.alignments.empty()) experiments_.emplace_back(Scenario::kCustom, plain);
  for (const uint64_t offset : code) {
    experiments_.emplace_back(Scenario::kCustom, Experiment{fmt::format("code+{}", offset),
                                                            plain.conditions, CodeLayout{offset}});
  }
  for (uint64_t seed = 1; seed <= callees; ++seed) {
    experiments_.emplace_back(
        Scenario::kCustom,
        Experiment{fmt::format("callees#{}", seed), plain.conditions, CodeLayout{{}, seed}});
  }
  for (const uint64_t offset : stack) {
    experiments_.emplace_back(
        Scenario::kCustom,
        Experiment{fmt::format("stack-{}", offset), plain.conditions, {}, offset});
  }
}

// Scenarios that repeat calls come last, since they train the predictors for whatever follows.
std::vector<Experiment> Replayer::plan_experiments() {
  if (!spaces_.empty() && wants(Scenario::kFitted)) fit();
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
  std::vector<Experiment> all;
  all.reserve(experiments_.size());
  for (const auto& [scenario, experiment] : experiments_) all.push_back(experiment);
  return all;
}

void Replayer::add_clock_readings(const TimingSession& session) {
  std::ranges::copy(session.timer_ticks(), std::back_inserter(timer_ticks_));
  std::ranges::copy(session.chain_ticks(), std::back_inserter(chain_ticks_));
  std::ranges::copy(session.widths(), std::back_inserter(context_.widths));
}

bool Replayer::read_clock(ReplayResult& result) {
  if (timer_ticks_.empty()) return false;
  const Clock& clock = clock_.emplace(context_.tick_rate, timer_ticks_, chain_ticks_);
  result.timer_cost_ns = clock.timer.ticks * clock.ns_per_tick;
  result.ns_per_cycle = clock.ns_per_cycle();
  return true;
}

Replayer::Timings Replayer::time_experiments(const std::vector<Experiment>& all) {
  Timings timings(all.size(), Measurements(options_.runs));
  const auto passes = static_cast<double>(options_.runs * spaces_.size() * all.size());
  double done = 0;
  for (int run = 0; run < options_.runs; ++run) {
    for (SpaceReplay& space : spaces_) {
      space.begin_run(all, recipes_);
      for (size_t index = 0; index < all.size(); ++index) {
        show(fmt::format("run {} of {}, {}", run + 1, options_.runs, all[index].name), kFitted, 1,
             done++ / passes);
        std::ranges::move(space.measure(all[index], space.subjects(), run),
                          std::back_inserter(timings[index][run]));
      }
      add_clock_readings(space.session());
      space.rest();
    }
  }
  if (spaces_.empty()) return timings;
  show("counting", kFitted, 1, 1);
  counters_ = context_.counting.count(largest_space(), all, recipes_);
  return timings;
}

void Replayer::count_calls() {
  std::set<RowId> timed;
  for (const Subject& subject : subjects_) {
    if (subject.timeable()) timed.insert(subject.call.id);
  }
  if (!options_.call)
    replayed_.coverage =
        replayed_.production.coverage([&](const Call& call) { return timed.contains(call.id); });
  const auto p99 = replayed_.production.latency.quantile(0.99);
  for (const Subject& subject : subjects_) {
    replayed_.replayed.add(subject.checked.verdict);
    if (subject.timeable() && (subject.checked.emulates_system_calls || subject.has_trapped))
      ++replayed_.calls_with_emulated_syscalls;
    if (!p99 || subject.call.latency_ns.value_or(0) <= *p99) continue;
    ++replayed_.tail_calls;
    if (!subject.timeable()) ++replayed_.tail_calls_excluded;
  }
}

double Replayer::ns_of(const Measurement& measurement) const {
  return clock_->ns(measurement.ticks) / measurement.calls;
}

ScenarioResult Replayer::summarize(const Timings& all, const std::string& name,
                                   const std::vector<size_t>& experiments,
                                   const std::function<bool(const Subject&)>& includes) const {
  const size_t runs = experiments.empty() ? options_.runs : all[experiments.front()].size();
  ScenarioResult result{.name = name, .runs = std::vector<Distribution>(runs)};
  std::set<const Subject*> timed;
  std::set<const Subject*> refused;
  uint32_t least_calls = UINT32_MAX;
  for (const size_t experiment : experiments) {
    for (size_t run = 0; run < runs; ++run) {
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
  // With --call, each run counts as a sample of its own, because the spread between runs is the
  // result.
  result.latency.set_repetitions(options_.call ? 1 : std::max<int>(runs * experiments.size(), 1));
  if (clock_) result.latency.set_resolution(clock_->resolution_ns() / least_calls);
  return result;
}

ScenarioResult Replayer::summarize_pair(const Timings& changed, const Timings& baseline,
                                        const std::string& name,
                                        const std::vector<size_t>& experiments) const {
  ScenarioResult result = summarize(changed, name, experiments);
  ScenarioResult before = summarize(baseline, name, experiments);
  result.baseline = std::move(before.latency);
  result.baseline_runs = std::move(before.runs);
  return result;
}

std::optional<FitResult> Replayer::judged_fit(const Timings& timings) const {
  if (!fit_) return std::nullopt;
  const auto is_held_out = [&](const Subject& each) { return !training_.contains(&each); };
  FitResult result =
      judge_fit(*fit_, fit_target_,
                summarize(timings, "", experiments_of(Scenario::kFitted), is_held_out).latency);
  result.replayed_share = fit_target_.replayed_share;
  result.is_to_replayed_calls = fit_target_.is_partial;
  return result;
}

std::string Replayer::state_text(Scenario scenario) const {
  switch (scenario) {
    case Scenario::kBest: return Conditions().text();
    case Scenario::kAdverse: return Conditions::adverse().text();
    case Scenario::kCustom: return options_.custom->text();
    case Scenario::kFitted: return fit_ ? fit_->text() : "";
    default: return "as the calls before it leave the machine";
  }
}

void Replayer::add_executions(const Measurements& runs, const std::string& name,
                              const Baseline* baseline, ReplayResult& result) const {
  for (int run = 0; run < std::ssize(runs); ++run) {
    for (const Measurement& each : runs[run]) {
      const Verdict& verdict = each.subject->checked.verdict;
      if (!each.subject->timeable() || !each.refusal.empty()) continue;
      const std::string& detail =
          each.subject->group.empty() ? verdict.detail : each.subject->group;
      result.executions.push_back({each.subject->call.id, name, run, verdict.status, detail,
                                   ns_of(each), each.is_disturbed});
    }
  }
  for (const Subject& subject : subjects_) {
    const Verdict verdict = (baseline != nullptr ? baseline->obstacle_for(subject) : std::nullopt)
                                .value_or(subject.checked.verdict);
    if (!can_be_timed(verdict.status))
      result.executions.push_back({subject.call.id, name, 0, verdict.status, verdict.detail, {}});
  }
}

void Replayer::report(const Timings& timings, const Baseline* baseline, ReplayResult& result) {
  count_calls();
  for (const Scenario scenario : options_.scenarios) report(scenario, timings, baseline, result);
  // The split is of all of production's calls, so the fit must be too.
  if (!fit_ || replayed_.application || fit_target_.is_partial || !wants(Scenario::kBest)) return;
  const auto latency_in = [&](Scenario scenario) {
    return summarize(baseline != nullptr ? baseline->timings : timings, "",
                     experiments_of(scenario))
        .latency;
  };
  replayed_.tail_split =
      split_tail(replayed_.production, latency_in(Scenario::kBest), latency_in(Scenario::kFitted));
}

void Replayer::report(Scenario scenario, const Timings& timings, const Baseline* baseline,
                      ReplayResult& result) {
  const std::string name = name_of(scenario);
  const std::vector<size_t> own = experiments_of(scenario);
  std::vector<ScenarioResult>& rows = replayed_.scenarios;
  rows.push_back(baseline != nullptr ? summarize_pair(timings, baseline->timings, name, own)
                                     : summarize(timings, name, own));
  rows.back().state = state_text(scenario);
  if (scenario == Scenario::kFitted && !fit_) rows.back().reason = why_no_fit_;
  if (scenario == Scenario::kFitted && fit_) {
    replayed_.fit = judged_fit(baseline != nullptr ? baseline->timings : timings);
  }
  std::vector<ScenarioResult> shuffles;
  size_t moved_callees = 0;
  for (const size_t index : own) {
    const std::string& part = experiments_[index].second.name;
    const std::string full_name = part == name ? name : fmt::format("{} {}", name, part);
    add_executions(timings[index], full_name, baseline, result);
    if (baseline != nullptr)
      add_executions(baseline->timings[index], full_name + "-baseline", baseline, result);
    if (part != name) rows.emplace_back(summarize(timings, full_name, {index})).is_part = true;
    const std::optional<CodeLayout>& layout = experiments_[index].second.layout;
    if (!layout || layout->shuffle == 0 || rows.back().calls == 0) continue;
    shuffles.push_back(rows.back());
    moved_callees = largest_space().moved_callees(*layout);
  }
  if (!shuffles.empty()) replayed_.notes.push_back(layout_luck_note(shuffles, moved_callees));
  std::set<std::string> groups = {""};
  for (const Subject& subject : subjects_) {
    if (!groups.insert(subject.group).second) continue;
    const auto is_member = [&](const Subject& each) { return each.group == subject.group; };
    rows.emplace_back(summarize(timings, name + " " + subject.group, own, is_member)).is_part =
        true;
  }
}

}  // namespace microflow
