#include "symbolic/terms/word.h"

namespace microflow {
namespace {

Terms* owner_of(Word a, Word b) {
  const Term* term = a.term != nullptr ? a.term : b.term;
  return term != nullptr ? term->owner : nullptr;
}

}  // namespace

Word combine(Op op, Word a, Word b) {
  Terms* terms = owner_of(a, b);
  return {calculate(op, a.width, a.bits, b.bits), is_comparison(op) ? 1U : a.width,
          terms != nullptr ? terms->binary(op, a.in(*terms), b.in(*terms)) : nullptr};
}

Word operator~(Word a) {
  return {~a.bits, a.width, a.term != nullptr ? a.term->owner->invert(a.term) : nullptr};
}

Word bits_of(Word a, unsigned low, unsigned width) {
  return {a.bits >> low, width,
          a.term != nullptr ? a.term->owner->extract(a.term, low, width) : nullptr};
}

Word joined(Word high, Word low) {
  Terms* terms = owner_of(high, low);
  return {high.bits << low.width | low.bits, static_cast<unsigned>(high.width + low.width),
          terms != nullptr ? terms->concat(high.in(*terms), low.in(*terms)) : nullptr};
}

Word zero_extended(Word a, unsigned width) {
  if (width <= a.width) return bits_of(a, 0, width);
  return {a.bits, width,
          a.term != nullptr ? a.term->owner->extend(Op::kZeroExtend, a.term, width) : nullptr};
}

Word sign_extended(Word a, unsigned width) {
  if (width <= a.width) return bits_of(a, 0, width);
  return {static_cast<uint64_t>(as_signed(a.bits, a.width)), width,
          a.term != nullptr ? a.term->owner->extend(Op::kSignExtend, a.term, width) : nullptr};
}

Word choose(Word condition, Word yes, Word no) {
  const Word& chosen = condition.bits != 0 ? yes : no;
  if (condition.term == nullptr) return chosen;
  Terms& terms = *condition.term->owner;
  return {chosen.bits, chosen.width, terms.select(condition.term, yes.in(terms), no.in(terms))};
}

}  // namespace microflow
