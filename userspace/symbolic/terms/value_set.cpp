#include "symbolic/terms/value_set.h"

#include <algorithm>

#include "symbolic/terms/evaluator.h"

namespace microflow {
namespace {

ValueSet no_values(unsigned width) { return ValueSet(width, 0, ones(width)).complement(); }

std::optional<Restriction> restriction_by_comparison(const Term* test) {
  if (test->a->is_constant() == test->b->is_constant()) return std::nullopt;
  const bool is_on_left = test->b->is_constant();
  const Term* subject = is_on_left ? test->a : test->b;
  const uint64_t limit = (is_on_left ? test->b : test->a)->number;
  const unsigned width = subject->width;
  const uint64_t least = test->op == Op::kLess ? sign_bit(width) : 0;
  const ValueSet values = test->op == Op::kEqual ? ValueSet(width, limit, limit)
                          : is_on_left           ? ValueSet(width, limit, least - 1).complement()
                                                 : ValueSet(width, least, limit).complement();
  if (subject->is_with_constant(Op::kAdd))
    return Restriction{subject->a, values.plus(0 - subject->b->number)};
  return Restriction{subject, values};
}

std::optional<Restriction> restriction_by_form(const Term* condition, int depth) {
  constexpr int kDeepest = 300;
  if (is_comparison(condition->op)) return restriction_by_comparison(condition);
  if (depth == kDeepest ||
      (condition->op != Op::kNot && condition->op != Op::kAnd && condition->op != Op::kOr))
    return std::nullopt;
  auto a = restriction_by_form(condition->a, depth + 1);
  if (!a) return std::nullopt;
  if (condition->op == Op::kNot) return Restriction{a->subject, a->values.complement()};
  const auto b = restriction_by_form(condition->b, depth + 1);
  if (!b || a->subject != b->subject) return std::nullopt;
  return Restriction{a->subject, condition->op == Op::kAnd ? a->values.intersection(b->values)
                                                           : a->values.united(b->values)};
}

}  // namespace

ValueSet::ValueSet(unsigned width, uint64_t first, uint64_t last) : width_(width) {
  first &= ones(width);
  last &= ones(width);
  if (first <= last) {
    runs_ = {{first, last}};
  } else if (first == last + 1) {
    runs_ = {{0, ones(width)}};
  } else {
    runs_ = {{0, last}, {first, ones(width)}};
  }
}

ValueSet ValueSet::complement() const {
  ValueSet others(width_);
  uint64_t next = 0;
  for (const ValueRange run : runs_) {
    if (run.low > next) others.runs_.push_back({next, run.low - 1});
    next = run.high + 1;
  }
  if (runs_.empty() || runs_.back().high != ones(width_))
    others.runs_.push_back({next, ones(width_)});
  return others;
}

ValueSet ValueSet::intersection(const ValueSet& other) const {
  ValueSet shared(width_);
  for (auto a = runs_.begin(), b = other.runs_.begin();
       a != runs_.end() && b != other.runs_.end();) {
    const ValueRange both{std::max(a->low, b->low), std::min(a->high, b->high)};
    if (both.low <= both.high) shared.runs_.push_back(both);
    ++(a->high < b->high ? a : b);
  }
  return shared;
}

ValueSet ValueSet::plus(uint64_t offset) const {
  ValueSet moved(width_);
  for (const ValueRange run : runs_)
    moved = moved.united({width_, run.low + offset, run.high + offset});
  return moved;
}

std::optional<uint64_t> ValueSet::only_value() const {
  return runs_.size() == 1 && runs_[0].low == runs_[0].high ? std::optional(runs_[0].low)
                                                            : std::nullopt;
}

std::optional<Restriction> restriction_of(const Term* condition) {
  constexpr size_t kMostParts = 2000;
  Evaluator evaluator({&condition, 1});
  if (evaluator.parts().size() > kMostParts) return std::nullopt;
  const std::vector<const Term*> variables = only_variables(evaluator.parts());
  auto by_form = restriction_by_form(condition, 0);
  if (variables.size() != 1 || variables[0]->bounds.high > 255 ||
      (by_form && by_form->subject == variables[0]))
    return by_form;

  const Term* byte = variables[0];
  ValueSet values = no_values(byte->width);
  Input input(byte->number + 1);
  for (uint64_t& value = input.back(); value <= byte->bounds.high; ++value) {
    const uint64_t first = value;
    while (value <= byte->bounds.high && evaluator.all_hold(input)) ++value;
    if (value > first) values = values.united({byte->width, first, value - 1});
  }
  // A set with many ranges, such as that of a bit test, is longer than the original condition.
  constexpr size_t kMostRuns = 12;
  return values.runs().size() <= kMostRuns ? Restriction{byte, values} : by_form;
}

}  // namespace microflow
