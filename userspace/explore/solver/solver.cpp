#include "explore/solver/solver.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include "base/clock.h"

namespace microflow {
namespace {

// The budget for guessing, in term operations evaluated.
constexpr int64_t kMostGuessWork = 200000;
constexpr uint64_t kSmallNumber = 1000;

bool can_try_all(const Term* variable) { return variable->bounds.high < 256; }

std::vector<uint64_t> guesses_for(const Term* variable, uint64_t now,
                                  const std::vector<const Term*>& goal_parts) {
  constexpr size_t kMostGuesses = 160;
  std::vector<uint64_t> values;
  if (can_try_all(variable)) {
    // Try printable characters first, starting at 'a', since they are the easiest to read.
    const uint64_t first = variable->width == 8 && variable->bounds.high == 255 ? 'a' : 0;
    if (now != 0 && now < ' ') values = {now + 1, now - 1};
    for (uint64_t step = 0; step < 256; ++step)
      values.push_back(step < 95 && first != 0 ? ' ' + (first - ' ' + step) % 95
                       : first != 0            ? (step + ' ') % 256
                                               : step);
    return values;
  }
  values = {now + 1, now - 1};
  for (uint64_t small = 0; small <= 32; ++small) values.push_back(small);
  for (const Term* part : goal_parts) {
    if (!part->is_constant() || values.size() >= kMostGuesses) continue;
    const uint64_t value = as_signed(part->number, part->width);
    values.insert(values.end(), {value, value + 1, value - 1, 0 - value});
  }
  return values;
}

Answer guess(Evaluator& all, const std::vector<const Term*>& goals, bool has_one_variable,
             Input& input) {
  Evaluator goal(goals);
  int64_t work = kMostGuessWork;
  const std::vector<const Term*> variables = only_variables(goal.parts());
  for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
    uint64_t& value = input[(*variable)->number];
    const uint64_t before = value;
    for (const uint64_t each : guesses_for(*variable, before, goal.parts())) {
      value = each & ones((*variable)->width);
      if (value > (*variable)->bounds.high) continue;
      const bool is_promising = goal.all_hold(input);
      if (is_promising && all.all_hold(input)) return Answer::kFound;
      work -= std::ssize(goal.parts()) + (is_promising ? std::ssize(all.parts()) : 0);
      if (work < 0) break;
    }
    value = before;
    if (work < 0) break;
    if (has_one_variable && can_try_all(*variable)) return Answer::kImpossible;
  }
  return Answer::kUnknown;
}

// Z3 gives arbitrary values to variables that the conditions leave free. Wherever the conditions
// allow, this restores the previous value, or turns an unprintable byte into a letter.
void tidy(Evaluator& all, const Input& before, Input& input) {
  int64_t work = kMostGuessWork;
  for (const Term* variable : only_variables(all.parts())) {
    uint64_t& value = input[variable->number];
    const uint64_t found = value;
    const bool is_odd_byte = variable->bounds.high == 255 && (found < ' ' || found > '~');
    for (const uint64_t each : {before[variable->number], is_odd_byte ? 'a' : found, found}) {
      value = each;
      work -= std::ssize(all.parts());
      if (value == found || all.all_hold(input)) break;
    }
    if (work < 0) return;
  }
}

}  // namespace

const std::vector<const Term*>& Solver::variables_of(const Term* condition) {
  const auto [known, is_new] = variables_.try_emplace(condition);
  if (is_new) known->second = only_variables(condition->owner->parts_of({&condition, 1}));
  return known->second;
}

std::vector<const Term*> Solver::slice(const std::vector<const Term*>& given,
                                       const std::vector<const Term*>& goals,
                                       size_t variable_count) {
  // Union-find over the variables. The extra, last element stands for the goals.
  std::vector<size_t> groups(variable_count + 1);
  std::iota(groups.begin(), groups.end(), 0);
  const auto group_of = [&](size_t member) {
    while (groups[member] != member) member = groups[member] = groups[groups[member]];
    return member;
  };
  for (const auto* conditions : {&goals, &given}) {
    for (const Term* condition : *conditions) {
      const std::vector<const Term*>& variables = variables_of(condition);
      for (const Term* variable : variables)
        groups[group_of(variable->number)] =
            group_of(conditions == &goals ? variable_count : variables.front()->number);
    }
  }
  std::vector<const Term*> conditions = goals;
  for (const Term* condition : given) {
    const std::vector<const Term*>& variables = variables_of(condition);
    if (!variables.empty() && group_of(variables.front()->number) == group_of(variable_count))
      conditions.push_back(condition);
  }
  std::ranges::sort(conditions, {}, &Term::id);
  conditions.erase(std::unique(conditions.begin(), conditions.end()), conditions.end());
  return conditions;
}

Ranges Solver::ranges_from(const std::vector<const Term*>& conditions) {
  Ranges ranges;
  for (const Term* condition : conditions) {
    if (variables_of(condition).size() != 1) continue;
    const auto [known, is_new] = restrictions_.try_emplace(condition);
    if (is_new) known->second = restriction_of(condition);
    if (const auto& restriction = known->second) ranges.narrow(*restriction);
  }
  return ranges;
}

// If Z3's answer has large numbers, asks again for small ones. They are easier to read, and a large
// number is often a loop count, which would make the run slow.
Answer Solver::ask_z3(std::vector<const Term*> conditions,
                      const std::vector<const Term*>& variables, int64_t limit_ns, Input& input) {
  ++counts_.by_z3;
  const int64_t began_ns = monotonic_ns();
  const Answer answer = z3_.solve(conditions, limit_ns, input);
  const auto is_large = [&](const Term* variable) {
    return input[variable->number] > kSmallNumber;
  };
  if (answer != Answer::kFound || std::ranges::none_of(variables, is_large)) return answer;
  for (const Term* variable : variables) {
    if (variable->bounds.high > kSmallNumber)
      conditions.push_back(variable->owner->within(variable, {0, kSmallNumber}));
  }
  z3_.solve(conditions, std::min(limit_ns, monotonic_ns() - began_ns + 100 * kMillisecond), input);
  return answer;
}

// Tries the cheapest methods first.
Answer Solver::decide(const std::vector<const Term*>& conditions,
                      const std::vector<const Term*>& goals, int64_t limit_ns, Input& input) {
  Evaluator all(conditions);
  const std::vector<const Term*> variables = only_variables(all.parts());
  if (all.all_hold(input)) return Answer::kFound;
  Ranges ranges = ranges_from(conditions);
  if (std::ranges::any_of(goals, [&](const Term* goal) {
        return ranges.of(goal->owner->parts_of({&goal, 1})).high == 0;
      }))
    return Answer::kImpossible;
  Answer answer = guess(all, goals, variables.size() == 1, input);
  if (answer != Answer::kUnknown) return answer;
  const Input before = input;
  answer = ask_z3(conditions, variables, limit_ns, input);
  if (answer == Answer::kFound) tidy(all, before, input);
  return answer == Answer::kUnknown ? ranges.search(conditions, input) : answer;
}

Answer Solver::solve(const std::vector<const Term*>& given, const std::vector<const Term*>& goals,
                     int64_t limit_ns, Input& input) {
  ++counts_.queries;
  const std::vector<const Term*> conditions = slice(given, goals, input.size());
  const XXH128_hash_t hash = XXH3_128bits(conditions.data(), conditions.size() * sizeof(void*));
  if (const auto known = known_.find({hash.low64, hash.high64}); known != known_.end()) {
    ++counts_.cached;
    for (const auto& [number, value] : known->second.values) input[number] = value;
    return known->second.answer;
  }
  Known known{decide(conditions, goals, limit_ns, input)};
  if (known.answer == Answer::kUnknown) return known.answer;
  if (known.answer == Answer::kFound) {
    for (const Term* variable : only_variables(goals.front()->owner->parts_of(conditions)))
      known.values.emplace_back(variable->number, input[variable->number]);
  }
  return known_.emplace(std::pair(hash.low64, hash.high64), std::move(known)).first->second.answer;
}

}  // namespace microflow
