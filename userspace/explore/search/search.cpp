#include "explore/search.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "explore/path_facts.h"

namespace microflow {
namespace {

constexpr size_t kMostSeeds = 256;
constexpr size_t kMostNullSeeds = 64;
constexpr size_t kMostDecisionsAfterOverrun = 32;
// A query that takes longer than one is put back, to have the next when its turn comes again.
constexpr std::array kQueryLimitsNs = {250 * kMillisecond, kSecond, 4 * kSecond, 16 * kSecond};
constexpr int64_t kClimbNs = 20 * kMillisecond;
// A turn of the frontier stands for about a millisecond.
constexpr uint64_t kInstructionsInTurn = 1000;
constexpr uint64_t kConditionsInTurn = 100;

bool is_from_production(const Call& call) {
  return call.origin != Origin::kSolved && call.origin != Origin::kEdited;
}

bool keeps_to_prediction(const Fork& fork, const Course& course) {
  return fork.depth < course.decisions.size() &&
         course.decisions[fork.depth].history == fork.decision.history &&
         !fork.outcomes.contains(course.decisions[fork.depth].outcome);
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
      book_(program, symbols, maker.plan(), gaps_),
      climber_(program) {}

bool Search::should_stop() {
  if (!stop_reason_) stop_reason_ = watch_(book_.seen());
  return stop_reason_ || is_outdated_;
}

Course Search::follow(const Seed& seed, const Input& input) {
  ++counts_.runs;
  Course course = follower_.follow(seed, input);
  registers_read_ |= course.registers_read;
  is_outdated_ = is_outdated_ || maker_.learn_pointer(seed, input, course);
  return course;
}

void Search::note_gaps(const Seed& seed, const Course& course) {
  for (const auto& [site, what] : course.approximations) {
    if (approximated_.insert(site).second)
      gaps_.add(fmt::format("approximated at {}: {}", symbols_.place_of(site), what));
  }
  if (course.is_cut) gaps_.add("a path is too long to follow to its end");
  for (const Region& region : seed.regions) {
    if (course.failure && region.range.contains(course.last_target))
      gaps_.add(region.name +
                " is called, and a function cannot be made up; start from a recording");
  }
  for (const auto& [range, reason] : seed.unvaried) {
    if (std::ranges::any_of(course.touches, [&, range = range](const Touch& each) {
          return each.range.overlaps(range);
        }))
      gaps_.add(reason);
  }
}

void Search::try_null_pointers(const Seed& seed, const Input& input, const Course& course) {
  for (const std::string& name : pointers_tested(seed, course)) {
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

bool Search::take_in(const Seed& seed, const Input& input, const Course& course, Novelty least) {
  const auto overrun = find_overrun(seed, input, course);
  if (overrun) {
    gaps_.add(fmt::format("{} has {}, and a path goes beyond them; see --buffer and --assume",
                          overrun->region->name, count_of(overrun->region->count(), "element")));
  }
  // Such a run means nothing once it has left its buffer.
  if (overrun && overrun->is_callers_fault && least != Novelty::kSeed) {
    frontier_.add(seed, input, std::span(course.decisions).first(overrun->decisions_before), false);
    return false;
  }
  note_gaps(seed, course);
  const bool has_new_edge = coverage_.add(course.edges);
  if (book_.is_new(course))
    book_.keep(seed, input, course,
               std::max(least, has_new_edge ? Novelty::kEdge : Novelty::kPath));
  const Candidate candidate{&seed, input, course.instruction_count};
  if (options_.seeks_slowest && !course.failure && !course.is_cut)
    climber_.offer(candidate, has_new_edge);
  if (options_.uses_solver) {
    // A loop that has run off its buffer would fill the frontier.
    const size_t count =
        overrun ? overrun->decisions_before + kMostDecisionsAfterOverrun : Decisions::kMost;
    frontier_.add(seed, input,
                  std::span(course.decisions).first(std::min(count, course.decisions.size())),
                  has_new_edge);
    try_null_pointers(seed, input, course);
  } else {
    corpus_.push_back(candidate);
  }
  return true;
}

bool Search::start_from(Seed seed) {
  if (!maker_.meet_assumptions(seed, solver_)) return false;
  const Seed& kept = seeds_.emplace_back(std::move(seed));
  const Course course = follow(kept, kept.input);
  if (!is_outdated_)
    take_in(kept, kept.input, course, kept.nulls.empty() ? Novelty::kSeed : Novelty::kPath);
  return true;
}

// One call for each path that production took. The others only count toward it.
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

// A length is kept within its buffer if it can be.
Answer Search::solve(const Fork& fork, Input& input) {
  const Trail& trail = *fork.trail;
  std::vector<const Term*> given = trail.seed->assumptions;
  given.insert(given.end(), trail.conditions.begin(), trail.conditions.begin() + fork.depth);
  std::vector<const Term*> goals;
  for (const auto& [outcome, holds] : fork.outcomes) goals.push_back(holds->owner->invert(holds));
  const auto limit_ns = [&] {
    return std::min(kQueryLimitsNs.at(fork.timeouts), deadline_ns_ - monotonic_ns());
  };

  input = trail.input;
  const Answer answer = solver_.solve(given, goals, limit_ns(), input);
  if (answer != Answer::kFound) return answer;
  std::vector<const Term*> broken;
  for (const Term* limit : trail.seed->length_limits())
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
  const Seed& seed = *fork->trail->seed;
  const Course course = follow(seed, input);
  if (is_outdated_) return true;
  ++counts_.solved;
  frontier_.delay(*fork, course.instruction_count / kInstructionsInTurn);
  const bool is_as_predicted = keeps_to_prediction(*fork, course);
  if (!is_as_predicted) {
    ++counts_.left_prediction;
    gaps_.add("a solved input left its predicted path");
  }
  if (!take_in(seed, input, course, Novelty::kPath)) ++tries.overran;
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
  const Course course = follow(seed, input);
  if (!is_outdated_) take_in(seed, input, course, Novelty::kPath);
}

void Search::climb() {
  const auto best = climber_.climb(std::min(deadline_ns_, monotonic_ns() + kClimbNs));
  if (!best) return;
  const Course course = follow(*best->seed, best->input);
  const auto overrun = find_overrun(*best->seed, best->input, course);
  if (is_outdated_ || (overrun && overrun->is_callers_fault)) return;
  note_gaps(*best->seed, course);
  coverage_.add(course.edges);
  // Calls that are too long to follow may differ after that.
  if (book_.is_new(course) || course.is_cut)
    book_.keep_slowest(*best->seed, best->input, course, best->instruction_count);
  if (options_.uses_solver) frontier_.add(*best->seed, best->input, course.decisions, true);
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
      // Where the solver has found every path, it has found the longest.
      climbs = options_.seeks_slowest && !gaps_.list().empty();
      if (!climbs) break;
    }
    if (!climbs) continue;
    climb();
    climbed_ns += monotonic_ns() - now_ns;
  }
  return !is_outdated_;
}

// Without a signature, all six registers are taken for arguments.
void Search::drop_unread_arguments(ExploreResult& result) {
  for (size_t count = kArgumentRegisters.size();
       count > 0 && (registers_read_ & mask_of(kArgumentRegisters.at(count - 1))) == 0; --count) {
    const std::string name = fmt::format("arg{}", count - 1);
    std::erase(result.inputs, name);
    for (KeptPath& path : book_.paths())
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
  result.counts = {book_.seen(),    counts_.runs + climber_.runs(),
                   counts_.solved,  counts_.left_prediction,
                   queries.queries, queries.cached,
                   queries.by_z3};
  for (const auto& [path, count] : production_calls_)
    result.recorded_calls = result.recorded_calls.value_or(0) + count;
  for (KeptPath& path : book_.paths()) {
    if (result.recorded_calls) path.shown.production_calls = production_calls_[path.hash];
    if (!path.shown.instruction_count && can_be_timed(path.call.verdict.status))
      path.shown.instruction_count = climber_.count_instructions(*path.seed, path.input);
  }
}

}  // namespace microflow
