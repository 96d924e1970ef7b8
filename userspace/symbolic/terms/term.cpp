// Evaluation, bounds and interning of terms. The simplifier is in term_builder.cpp.
#include "symbolic/terms/term.h"

#include <algorithm>
#include <bit>

namespace microflow {
namespace {

uint64_t divide_signed(Op op, int64_t a, int64_t b) {
  if (op == Op::kRemainderSigned) return b == 0 ? a : b == -1 ? 0 : a % b;
  if (b == 0) return a < 0 ? 1 : -1;
  return b == -1 ? 0 - static_cast<uint64_t>(a) : a / b;
}

uint64_t calculate_unmasked(Op op, unsigned width, uint64_t a, uint64_t b) {
  const int64_t signed_a = as_signed(a, width);
  const int64_t signed_b = as_signed(b, width);
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSubtract: return a - b;
    case Op::kMultiply: return a * b;
    case Op::kMultiplyHigh: return static_cast<unsigned __int128>(a) * b >> width;
    case Op::kMultiplyHighSigned: return static_cast<__int128>(signed_a) * signed_b >> width;
    case Op::kDivide: return b == 0 ? ~0ULL : a / b;
    case Op::kRemainder: return b == 0 ? a : a % b;
    case Op::kDivideSigned:
    case Op::kRemainderSigned: return divide_signed(op, signed_a, signed_b);
    case Op::kAnd: return a & b;
    case Op::kOr: return a | b;
    case Op::kXor: return a ^ b;
    case Op::kShiftLeft: return b < width ? a << b : 0;
    case Op::kShiftRight: return b < width ? a >> b : 0;
    case Op::kShiftRightSigned: return signed_a >> std::min<uint64_t>(b, width - 1);
    case Op::kRotateLeft: return b == 0 || b >= width ? a : a << b | a >> (width - b);
    case Op::kEqual: return a == b ? 1 : 0;
    case Op::kBelow: return a < b ? 1 : 0;
    default: return signed_a < signed_b ? 1 : 0;
  }
}

ValueRange bounds_of_sum(ValueRange a, ValueRange b, uint64_t most) {
  const bool low_wraps = a.low > most - b.low;
  const bool high_wraps = a.high > most - b.high;
  if (low_wraps != high_wraps) return {0, most};
  return {(a.low + b.low) & most, (a.high + b.high) & most};
}

}  // namespace

uint64_t calculate(Op op, unsigned width, uint64_t a, uint64_t b) {
  return calculate_unmasked(op, width, a, b) & ones(width);
}

std::vector<const Term*> only_variables(std::vector<const Term*> parts) {
  std::erase_if(parts, [](const Term* part) { return part->op != Op::kVariable; });
  parts.shrink_to_fit();
  std::ranges::sort(parts, {}, &Term::number);
  return parts;
}

ValueRange bounds_from(const Term& term, ValueRange a, ValueRange b) {
  const uint64_t most = ones(term.width);
  const ValueRange any{0, most};
  const auto shifted_right = [&](uint64_t low, uint64_t high) {
    return ValueRange{calculate(Op::kShiftRight, 64, a.low, high),
                      calculate(Op::kShiftRight, 64, a.high, low)};
  };
  const auto is_positive = [&](ValueRange bounds) { return bounds.high < sign_bit(term.a->width); };
  const ValueRange is_below{a.high < b.low ? 1U : 0U, a.low < b.high ? 1U : 0U};
  switch (term.op) {
    case Op::kNot: return {most - a.high, most - a.low};
    case Op::kZeroExtend: return a;
    case Op::kSignExtend: return is_positive(a) ? a : any;
    case Op::kExtract:
      return a.high >> term.number <= most ? shifted_right(term.number, term.number) : any;
    case Op::kConcat: return {a.low << term.b->width | b.low, a.high << term.b->width | b.high};
    case Op::kAdd: return bounds_of_sum(a, b, most);
    case Op::kSubtract: return a.low >= b.high ? ValueRange{a.low - b.high, a.high - b.low} : any;
    case Op::kMultiply:
      return b.high == 0 || a.high <= most / b.high ? ValueRange{a.low * b.low, a.high * b.high}
                                                    : any;
    case Op::kDivide: return b.low > 0 ? ValueRange{a.low / b.high, a.high / b.low} : any;
    case Op::kRemainder: return {0, b.low > 0 ? std::min(a.high, b.high - 1) : a.high};
    case Op::kAnd: return {0, std::min(a.high, b.high)};
    case Op::kOr: return {std::max(a.low, b.low), ones(std::bit_width(a.high | b.high))};
    case Op::kXor: return {0, ones(std::bit_width(a.high | b.high))};
    case Op::kShiftRight: return shifted_right(b.low, b.high);
    case Op::kShiftRightSigned: return is_positive(a) ? shifted_right(b.low, b.high) : any;
    case Op::kEqual:
      return {a.low == b.high && b.low == a.high ? 1U : 0U,
              a.high < b.low || b.high < a.low ? 0U : 1U};
    case Op::kLess: return is_positive(a) && is_positive(b) ? is_below : any;
    case Op::kBelow: return is_below;
    default: return any;
  }
}

size_t Terms::Hash::operator()(const Term* term) const {
  uint64_t hash =
      term->number + (uint64_t{term->width} << 56) + (static_cast<uint64_t>(term->op) << 48);
  for (const Term* operand : {term->a, term->b, term->c})
    hash = (hash ^ hash >> 29 ^ (operand != nullptr ? operand->id : 0)) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

bool Terms::Same::operator()(const Term* x, const Term* y) const {
  return x->op == y->op && x->width == y->width && x->number == y->number && x->a == y->a &&
         x->b == y->b && x->c == y->c && x->bounds == y->bounds;
}

const Term* Terms::intern(Term term) {
  if (term.a != nullptr && term.op < Op::kSelect)
    term.bounds =
        bounds_from(term, term.a->bounds, term.b != nullptr ? term.b->bounds : ValueRange());
  if (term.a != nullptr && term.bounds.low == term.bounds.high)
    return constant(term.bounds.low, term.width);
  if (const auto known = known_.find(&term); known != known_.end()) return *known;
  term.id = terms_.size();
  term.owner = this;
  return *known_.insert(&terms_.emplace_back(term)).first;
}

const Term* Terms::constant(uint64_t value, unsigned width) {
  value &= ones(width);
  return intern({.width = static_cast<uint8_t>(width),
                 .leaves = 1,
                 .number = value,
                 .bounds = {value, value}});
}

const Term* Terms::variable(uint64_t number, unsigned width, uint64_t most) {
  return intern({.op = Op::kVariable,
                 .width = static_cast<uint8_t>(width),
                 .number = number,
                 .bounds = {0, std::min(most, ones(width))}});
}

std::vector<const Term*> Terms::parts_of(std::span<const Term* const> roots) {
  visits_.resize(terms_.size());
  ++visit_;
  std::vector<const Term*> parts;
  const auto add = [&](const Term* term) {
    if (term == nullptr || visits_[term->id] == visit_) return;
    visits_[term->id] = visit_;
    parts.push_back(term);
  };
  for (const Term* root : roots) add(root);
  for (size_t next = 0; next < parts.size(); ++next) {
    const Term* term = parts[next];
    for (const Term* operand : {term->a, term->b, term->c}) add(operand);
    if (term->op != Op::kLookUp || table_of(term).is_constant) continue;
    for (const Term* entry : table_of(term).entries) add(entry);
  }
  std::ranges::sort(parts, {}, &Term::id);
  return parts;
}

}  // namespace microflow
