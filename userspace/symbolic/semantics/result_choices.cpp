#include "symbolic/semantics/result_choices.h"

#include <algorithm>
#include <bit>
#include <set>

namespace microflow {
namespace {

// A result with more choices is really arithmetic, and splitting it would only multiply the paths.
constexpr size_t kMostChoices = 8;
constexpr size_t kMostTableValues = 64;
constexpr size_t kMostParts = 200;

bool is_small_table(const Term* term) {
  if (term->op != Op::kLookUp || !term->owner->table_of(term).is_constant) return false;
  const std::vector<const Term*>& entries = term->owner->table_of(term).entries;
  return std::set(entries.begin(), entries.end()).size() <= kMostTableValues;
}

// Calls `choose` for each select or small table in `value`; it returns the arms to descend into.
// Returns false if the term was too large to visit in full.
template <typename Choose>
bool for_each_choice(const Term* value, const Choose& choose) {
  std::vector<const Term*> pending = {value};
  std::set<const Term*> seen = {nullptr};
  while (!pending.empty() && seen.size() < kMostParts) {
    const Term* term = pending.back();
    pending.pop_back();
    if (!seen.insert(term).second) continue;
    const bool is_choice = term->op == Op::kSelect || is_small_table(term);
    for (const Term* next : is_choice ? choose(term) : std::array{term->a, term->b})
      pending.push_back(next);
  }
  return pending.empty();
}

}  // namespace

void decide_result(Machine& machine, const Function& function, const Input& input) {
  const uint64_t mask = function.return_mask ? function.return_mask->at(0) : ones(32);
  machine.begin_instruction();
  const Word result = mask == 0 ? Word() : machine.general(kRax, std::bit_width(mask));
  if (result.term == nullptr) return;
  size_t choices = 0;
  const bool is_small = for_each_choice(result.term, [&](const Term* choice) {
    ++choices;
    return std::array{choice->b, choice->c};
  });
  if (!is_small || choices == 0 || choices > kMostChoices) {
    const ValueRange bounds = result.term->bounds;
    if (bounds.high - bounds.low == 1)
      machine.test(equal(result, result.like(bounds.low)), DecisionKind::kResult);
    return;
  }
  Evaluator evaluator({&result.term, 1});
  evaluator.evaluate(input);
  const auto word_for = [&](const Term* term) {
    return Word(evaluator.value_of(term), term->width, term);
  };
  for_each_choice(result.term, [&](const Term* choice) -> std::array<const Term*, 2> {
    if (choice->op == Op::kSelect)
      return {machine.test(word_for(choice->a), DecisionKind::kResult) ? choice->b : choice->c};
    machine.pin(word_for(choice), DecisionKind::kResultValue);
    return {};
  });
}

}  // namespace microflow
