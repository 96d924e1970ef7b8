#include "explore/search/search.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "explore/search/path_facts.h"

namespace microflow {
namespace {

constexpr size_t kMostSeeds = 256;
constexpr size_t kMostNullSeeds = 64;
constexpr size_t kMostDecisionsAfterOverrun = 32;
// Time limits for successive attempts at a query. One that times out is put back, and gets the next
// limit when its turn comes again.
constexpr std::array kQueryLimitsNs = {250 * kMillisecond, kSecond, 4 * kSecond, 16 * kSecond};
constexpr int64_t kClimbNs = 20 * kMillisecond;
// These convert work into turns of the frontier. One turn stands for about a millisecond.
constexpr uint64_t kInstructionsInTurn = 1000;
constexpr uint64_t kConditionsInTurn = 100;

bool is_from_production(const Call& call) {
  return call.origin != Origin::kSolved && call.origin != Origin::kEdited;
}

bool keeps_to_prediction(const Fork& fork, const RunTrace& trace) {
  return fork.depth < trace.decisions.size() &&
         trace.decisions[fork.depth].history == fork.decision.history &&
         !fork.outcomes.contains(trace.decisions[fork.depth].outcome);
}

}  // namespace

Search::Search(const ExploreOptions& options, Program& program, SymbolMap& symbols,
               SeedMaker& maker)
    : options_(options),
      program_(program),
      symbols_(symbols),
      maker_(maker),
      follower_(program, symbols),
      coverage_(program),
      frontier_(coverage_, symbols, gaps_),
      store_(program, symbols, maker.plan(), gaps_),
      hill_climber_(program) {}

bool Search::should_stop() {
  if (!stop_reason_) stop_reason_ = watch_(store_.seen());
  return stop_reason_ || is_outdated_;
}

RunTrace Search::follow(const Seed& seed, const Input& input) {
  ++counts_.runs;
  RunTrace trace = follower_.follow(seed, input);
  registers_read_ |= trace.registers_read;
  is_outdated_ = is_outdated_ || maker_.learn_pointer(seed, input, trace);
  return trace;
}

void Search::note_gaps(const Seed& seed, const RunTrace& trace) {
  for (const auto& [site, what] : trace.approximations) {
    if (approximated_.insert(site).second)
      gaps_.add(fmt::format("approximated at {}: {}", symbols_.place_of(site), what));
  }
  if (trace.is_cut) gaps_.add("a path is too long to follow to its end");
  for (const InputArea& region : seed.regions) {
    if (trace.failure && region.range.contains(trace.last_target))
      gaps_.add(region.name +
                " is called, and a function cannot be made up; start from a recording");
  }
  for (const auto& [range, reason] : seed.unvaried) {
    if (std::ranges::any_of(trace.touches, [&, range = range](const Touch& each) {
          return each.range.overlaps(range);
        }))
      gaps_.add(reason);
  }
}

void Search::try_null_pointers(const Seed& seed, const Input& input, const RunTrace& trace) {
  for (const std::string& name : pointers_tested(seed, trace)) {
    std::set<std::string> nulls = seed.nulls;
    nulls.insert(name);
    if (nulls_tried_.contains({seed.call.id, nulls})) continue;
    if (nulls_tried_.size() == kMostNullSeeds)
      return gaps_.add("more pointers may be null than were tried");
    nulls_tried_.emplace(seed.call.id, nulls);
    const Call& original = *std::ranges::find(program_.calls, seed.call.id, &Call::id);
    copy_values(seed, input, null_seeds_waiting_.emplace_back(maker_.make(original, nulls)));
  }
}

bool Search::take_in(const Seed& seed, const Input& input, const RunTrace& trace, Novelty least) {
  const auto overrun = find_overrun(seed, input, trace);
  if (overrun) {
    gaps_.add(fmt::format("{} has {}, and a path goes beyond them; see --buffer and --assume",
                          overrun->region->name, count_of(overrun->region->count(), "element")));
  }
  // The run is meaningless after it has left its buffer, so keep only the decisions before that.
  if (overrun && overrun->is_callers_fault && least != Novelty::kSeed) {
    frontier_.add(seed, input, std::span(trace.decisions).first(overrun->decisions_before), false);
    return false;
  }
  note_gaps(seed, trace);
  const bool has_new_edge = coverage_.add(trace.edges);
  if (store_.is_new(trace))
    store_.keep(seed, input, trace,
                std::max(least, has_new_edge ? Novelty::kEdge : Novelty::kPath));
  const Candidate candidate{&seed, input, trace.instruction_count};
  if (options_.seeks_slowest && !trace.failure && !trace.is_cut)
    hill_climber_.offer(candidate, has_new_edge);
  if (options_.uses_solver) {
    // Keep few decisions after an overrun, or a loop that ran off its buffer would fill the
    // frontier.
    const size_t count =
        overrun ? overrun->decisions_before + kMostDecisionsAfterOverrun : Decisions::kMost;
    frontier_.add(seed, input,
                  std::span(trace.decisions).first(std::min(count, trace.decisions.size())),
                  has_new_edge);
    try_null_pointers(seed, input, trace);
  } else {
    corpus_.push_back(candidate);
  }
  return true;
}

bool Search::start_from(Seed seed) {
  if (!maker_.meet_assumptions(seed, solver_)) return false;
  const Seed& kept = seeds_.emplace_back(std::move(seed));
  const RunTrace trace = follow(kept, kept.input);
  if (!is_outdated_)
    take_in(kept, kept.input, trace, kept.nulls.empty() ? Novelty::kSeed : Novelty::kPath);
  return true;
}

// Starts from one recorded call for each path that production took. Other calls on the same path
// only add to that path's count.
void Search::start_from_calls() {
  const int64_t now_ns = monotonic_ns();
  const int64_t until_ns = now_ns + (deadline_ns_ - now_ns) / 3;
  std::set<uint64_t> started;
  for (const Call& call : program_.calls) {
    if (!started.empty() && (should_stop() || monotonic_ns() > until_ns)) {
      gaps_.add("there was not time to follow every recorded call");
      break;
    }
    Seed seed = maker_.make(call);
    const uint64_t path = program_.is_recorded ? follow(seed, seed.input).path : 0;
    if (is_outdated_) return;
    if (program_.is_recorded && is_from_production(call)) ++production_calls_[path];
    if (!started.insert(path).second) continue;
    if (seeds_.size() < kMostSeeds) {
      start_from(std::move(seed));
      continue;
    }
    gaps_.add(fmt::format("only {} of the recorded paths were searched from", kMostSeeds));
  }
  if (seeds_.empty()) fail("--assume: found no input that meets all the assumptions");
}

// Solves for a new outcome of the fork. Where possible, lengths are also kept within their buffers.
Answer Search::solve(const Fork& fork, Input& input) {
  const PathConstraints& constraints = *fork.constraints;
  std::vector<const Term*> given = constraints.seed->assumptions;
  given.insert(given.end(), constraints.conditions.begin(),
               constraints.conditions.begin() + fork.depth);
  std::vector<const Term*> goals;
  goals.reserve(fork.outcomes.size());
  for (const auto& [outcome, holds] : fork.outcomes) goals.push_back(holds->owner->invert(holds));
  const auto limit_ns = [&] {
    return std::min(kQueryLimitsNs.at(fork.timeouts), deadline_ns_ - monotonic_ns());
  };

  input = constraints.input;
  const Answer answer = solver_.solve(given, goals, limit_ns(), input);
  if (answer != Answer::kFound) return answer;
  std::vector<const Term*> broken;
  for (const Term* limit : constraints.seed->length_limits())
    (Evaluator({&limit, 1}).all_hold(input) ? given : broken).push_back(limit);
  given.insert(given.end(), goals.begin(), goals.end());
  for (const Term* limit : broken) {
    if (solver_.solve(given, {limit}, limit_ns(), input) == Answer::kFound) given.push_back(limit);
  }
  return answer;
}

bool Search::solve_next() {
  if (!null_seeds_waiting_.empty()) {
    Seed seed = std::move(null_seeds_waiting_.front());
    null_seeds_waiting_.pop_front();
    start_from(std::move(seed));
    return true;
  }
  std::optional<Fork> fork = frontier_.take();
  if (!fork) return false;
  EdgeTries& tries = coverage_.tries(fork->edge());
  Input input;
  const Answer answer = solve(*fork, input);
  frontier_.delay(*fork, fork->depth / kConditionsInTurn);
  if (answer == Answer::kUnknown && fork->timeouts + 1 < std::ssize(kQueryLimitsNs)) {
    frontier_.delay(*fork, kQueryLimitsNs.at(fork->timeouts++) / kMillisecond);
    frontier_.put_back(*fork);
    return true;
  }
  if (answer != Answer::kFound) {
    if (answer == Answer::kUnknown)
      gaps_.add("the solver could not decide a condition at " +
                symbols_.place_of(fork->decision.site));
    ++(answer == Answer::kUnknown ? tries.undecided : tries.impossible);
    frontier_.close(*fork);
    return true;
  }
  const Seed& seed = *fork->constraints->seed;
  const RunTrace trace = follow(seed, input);
  if (is_outdated_) return true;
  ++counts_.solved;
  frontier_.delay(*fork, trace.instruction_count / kInstructionsInTurn);
  const bool is_as_predicted = keeps_to_prediction(*fork, trace);
  if (!is_as_predicted) {
    ++counts_.left_prediction;
    gaps_.add("a solved input left its predicted path");
  }
  if (!take_in(seed, input, trace, Novelty::kPath)) ++tries.overran;
  const bool has_more_ways =
      is_as_predicted && !is_two_way(fork->decision.kind) && frontier_.has_grown(*fork);
  has_more_ways ? frontier_.put_back(*fork) : frontier_.close(*fork);
  return true;
}

void Search::mutate_next() {
  const Candidate& parent = corpus_[mutator_.below(corpus_.size())];
  const Seed& seed = *parent.seed;
  const Input input = mutator_.mutate(seed, parent.input);
  ++counts_.runs;
  if (std::ranges::all_of(follower_.skim(seed, input).edges,
                          [&](BranchEdge edge) { return coverage_.has(edge); }))
    return;
  const RunTrace trace = follow(seed, input);
  if (!is_outdated_) take_in(seed, input, trace, Novelty::kPath);
}

void Search::climb() {
  const auto best = hill_climber_.climb(std::min(deadline_ns_, monotonic_ns() + kClimbNs));
  if (!best) return;
  const RunTrace trace = follow(*best->seed, best->input);
  const auto overrun = find_overrun(*best->seed, best->input, trace);
  if (is_outdated_ || (overrun && overrun->is_callers_fault)) return;
  note_gaps(*best->seed, trace);
  coverage_.add(trace.edges);
  // Two runs that are too long to follow may share a path hash and still differ later on.
  if (store_.is_new(trace) || trace.is_cut)
    store_.keep_slowest(*best->seed, best->input, trace, best->instruction_count);
  if (options_.uses_solver) frontier_.add(*best->seed, best->input, trace.decisions, true);
}

bool Search::run(int64_t deadline_ns, const Watch& watch) {
  deadline_ns_ = deadline_ns;
  watch_ = watch;
  start_from_calls();
  if (!options_.uses_solver) gaps_.add("mutation cannot tell when it has found every path");
  int64_t climbed_ns = 0;
  for (const int64_t began_ns = monotonic_ns(); !should_stop();) {
    const int64_t now_ns = monotonic_ns();
    bool climbs = options_.seeks_slowest && 3 * climbed_ns < 2 * (now_ns - began_ns);
    if (!climbs && !options_.uses_solver) {
      mutate_next();
    } else if (!climbs && !solve_next()) {
      // If the solver has found every path, the longest is among them, and climbing cannot help.
      climbs = options_.seeks_slowest && !gaps_.list().empty();
      if (!climbs) break;
    }
    if (!climbs) continue;
    climb();
    climbed_ns += monotonic_ns() - now_ns;
  }
  return !is_outdated_;
}

// Without a signature, all six argument registers are treated as inputs. This removes the trailing
// ones that no run read.
void Search::drop_unread_arguments(ExploreResult& result) {
  for (size_t count = kArgumentRegisters.size();
       count > 0 && (registers_read_ & mask_of(kArgumentRegisters.at(count - 1))) == 0; --count) {
    const std::string name = fmt::format("arg{}", count - 1);
    std::erase(result.inputs, name);
    for (KeptPath& path : store_.paths())
      std::erase_if(path.shown.arguments, [&](const Value& each) { return each.name == name; });
  }
}

void Search::report(ExploreResult& result) {
  const uint64_t untried = frontier_.count_untried() + null_seeds_waiting_.size();
  if (stop_reason_ && untried > 0)
    result.gaps.push_back(
        fmt::format("{}, with {} still to try", *stop_reason_, count_of(untried, "branch", "es")));
  std::ranges::copy(gaps_.list(), std::back_inserter(result.gaps));
  result.approximated_instructions = approximated_.size();
  result.inputs = names_of_inputs(seeds_.front());
  if (!program_.function.signature) drop_unread_arguments(result);
  coverage_.report(symbols_, options_.uses_solver, result);

  const SolverCounts& queries = solver_.counts();
  result.counts = {store_.seen(),   counts_.runs + hill_climber_.runs(),
                   counts_.solved,  counts_.left_prediction,
                   queries.queries, queries.cached,
                   queries.by_z3};
  for (const auto& [path, count] : production_calls_)
    result.recorded_calls = result.recorded_calls.value_or(0) + count;
  for (KeptPath& path : store_.paths()) {
    if (result.recorded_calls) path.shown.production_calls = production_calls_[path.hash];
    if (!path.shown.instruction_count && can_be_timed(path.call.verdict.status))
      path.shown.instruction_count = hill_climber_.count_instructions(*path.seed, path.input);
  }
}

}  // namespace microflow
