#include "explore/solver/remainder.h"

#include <algorithm>
#include <random>

#include "symbolic/terms/evaluator.h"

namespace microflow {
namespace {

constexpr uint64_t kLargestDivisor = 1024;
constexpr size_t kMostRemainderParts = 40;

bool multiplies_by_reciprocal(const Term* term) {
  return term->op >= Op::kMultiply && term->op <= Op::kMultiplyHighSigned &&
         std::ranges::any_of(std::array{term->a, term->b}, [](const Term* each) {
           return each->is_constant() && each->number > kLargestDivisor;
         });
}

bool agree(const Term* a, const Term* b, const Term* variable) {
  const Term* same = a->owner->binary(Op::kEqual, a, b);
  Evaluator evaluator({&same, 1});
  std::mt19937_64 random(1);
  Input input(variable->number + 1);
  for (uint64_t step = 0; step < kLargestDivisor; ++step) {
    const uint64_t sign = sign_bit(variable->width);
    for (const uint64_t value :
         {step, ~step, sign + step, sign - step, static_cast<uint64_t>(random())}) {
      input.back() = value & ones(variable->width);
      if (!evaluator.all_hold(input)) return false;
    }
  }
  return true;
}

}  // namespace

const Term* as_remainder_test(const Term* condition) {
  Evaluator evaluator({&condition, 1});
  const std::vector<const Term*> variables = only_variables(evaluator.parts());
  if (variables.size() != 1 || evaluator.parts().size() > kMostRemainderParts ||
      std::ranges::none_of(evaluator.parts(), multiplies_by_reciprocal))
    return nullptr;
  const Term* variable = variables.front();
  Input input(variable->number + 1);
  std::array<std::vector<uint64_t>, 2> by_truth;
  for (uint64_t& value = input.back();
       value <= std::min(2 * kLargestDivisor, variable->bounds.high); ++value)
    by_truth.at(evaluator.all_hold(input) ? 1 : 0).push_back(value);
  const bool is_rarely_true = by_truth[1].size() <= by_truth[0].size();
  const std::vector<uint64_t>& rare = by_truth.at(is_rarely_true ? 1 : 0);
  if (rare.size() < 2) return nullptr;
  Terms& terms = *condition->owner;
  for (const Op op : {Op::kRemainder, Op::kRemainderSigned}) {
    const Term* test =
        terms.binary(Op::kEqual, terms.binary(op, variable, rare[1] - rare[0]), rare[0]);
    if (!is_rarely_true) test = terms.invert(test);
    if (agree(condition, test, variable)) return test;
  }
  return nullptr;
}

}  // namespace microflow
