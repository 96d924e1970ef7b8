// The simplifier. It removes what registers and flags add to the source code's expressions. That
// makes conditions readable, keeps independent inputs apart, and leaves the solver less to do.
#include <xxhash.h>

#include <algorithm>

#include "symbolic/terms/term.h"

namespace microflow {
namespace {

constexpr uint16_t kMostLeaves = 300;

bool is_extension(const Term* term) {
  return term->op == Op::kZeroExtend || term->op == Op::kSignExtend;
}

bool is_bitwise(Op op) { return op >= Op::kAnd && op <= Op::kXor; }

bool is_commutative(Op op) {
  return op == Op::kAdd || op == Op::kMultiply || op == Op::kEqual || is_bitwise(op);
}

// Whether taking its low bits leaves something simpler.
bool is_padded(const Term* term) {
  return term->is_constant() || is_extension(term) || term->op == Op::kConcat;
}

// Undoes on `term` the same extension that `like` is. Returns null if `term` is not such an
// extension of any value.
const Term* narrowed(const Term* term, const Term* like) {
  const unsigned width = like->a->width;
  if (term->op == like->op && term->a->width == width) return term->a;
  if (!term->is_constant()) return nullptr;
  const uint64_t low = term->number & ones(width);
  const uint64_t again =
      like->op == Op::kZeroExtend ? low : as_signed(low, width) & ones(term->width);
  return again == term->number ? term->owner->constant(low, width) : nullptr;
}

std::pair<const Term*, uint64_t> as_multiple(const Term* term) {
  if (term->is_with_constant(Op::kMultiply)) return {term->a, term->b->number};
  return {term, 1};
}

}  // namespace

template <typename Change>
const Term* Terms::map_constants(const Term* a, const Change& change) {
  if (a->is_constant()) return change(a);
  if (a->leaves > 0) return select(a->a, map_constants(a->b, change), map_constants(a->c, change));
  if (a->op != Op::kLookUp || !table_of(a).is_constant) return nullptr;
  std::vector<const Term*> entries = table_of(a).entries;
  for (const Term*& entry : entries) entry = change(entry);
  return look_up(a->a, table_of(a).first, std::move(entries));
}

const Term* Terms::invert(const Term* a) {
  if (a->op == Op::kNot) return a->a;
  const auto change = [&](const Term* each) { return constant(~each->number, a->width); };
  if (const Term* mapped = map_constants(a, change)) return mapped;
  return intern({.op = Op::kNot, .width = a->width, .a = a});
}

const Term* Terms::extend(Op op, const Term* a, unsigned width) {
  if (width == a->width) return a;
  if (a->bounds.high < sign_bit(a->width)) op = Op::kZeroExtend;
  if (a->op == op) return extend(op, a->a, width);
  const auto change = [&](const Term* each) {
    return constant(op == Op::kZeroExtend ? each->number : as_signed(each->number, a->width),
                    width);
  };
  if (const Term* mapped = map_constants(a, change)) return mapped;
  if (a->width == 1) return select(a, change(constant(1, 1)), constant(0, width));
  return intern({.op = op, .width = static_cast<uint8_t>(width), .a = a});
}

const Term* Terms::extract(const Term* a, unsigned low, unsigned width) {
  if (width == a->width) return a;
  const auto change = [&](const Term* each) { return constant(each->number >> low, width); };
  if (const Term* mapped = map_constants(a, change)) return mapped;
  if (a->op == Op::kExtract) return extract(a->a, low + a->number, width);
  if (is_extension(a) && low + width <= a->a->width) return extract(a->a, low, width);
  if (is_extension(a) && low == 0) return extend(a->op, a->a, width);
  if (a->op == Op::kConcat) {
    const unsigned seam = a->b->width;
    if (low + width <= seam) return extract(a->b, low, width);
    if (low >= seam) return extract(a->a, low - seam, width);
    return concat(extract(a->a, 0, low + width - seam), extract(a->b, low, seam - low));
  }
  const bool keeps_low_bits = a->op == Op::kAdd || a->op == Op::kSubtract || a->op == Op::kMultiply;
  if ((is_bitwise(a->op) || (keeps_low_bits && low == 0)) && is_padded(a->a) && is_padded(a->b))
    return binary(a->op, extract(a->a, low, width), extract(a->b, low, width));
  if (a->is_with_constant(Op::kShiftRight) && a->b->number + low + width <= a->width)
    return extract(a->a, low + a->b->number, width);
  return intern({.op = Op::kExtract, .width = static_cast<uint8_t>(width), .a = a, .number = low});
}

const Term* Terms::concat(const Term* high, const Term* low) {
  const unsigned width = high->width + low->width;
  if (high->is_constant() && low->is_constant())
    return constant(high->number << low->width | low->number, width);
  if (high->is(0)) return extend(Op::kZeroExtend, low, width);
  if (high->op == Op::kExtract && high->number >= low->width &&
      extract(high->a, high->number - low->width, low->width) == low)
    return extract(high->a, high->number - low->width, width);
  return intern({.op = Op::kConcat, .width = static_cast<uint8_t>(width), .a = high, .b = low});
}

const Term* Terms::select(const Term* condition, const Term* yes, const Term* no) {
  if (condition->is_constant()) return condition->is(1) ? yes : no;
  if (yes == no) return yes;
  if (condition->op == Op::kNot) return select(condition->a, no, yes);
  if (yes->width == 1) {
    if (yes->is_constant() && no->is_constant()) return yes->is(1) ? condition : invert(condition);
    if (yes->is_constant())
      return yes->is(1) ? binary(Op::kOr, condition, no) : binary(Op::kAnd, invert(condition), no);
    if (no->is_constant())
      return no->is(1) ? binary(Op::kOr, invert(condition), yes) : binary(Op::kAnd, condition, yes);
  }
  const bool is_tree = yes->leaves > 0 && no->leaves > 0 && yes->leaves + no->leaves <= kMostLeaves;
  return intern(
      {Op::kSelect,
       yes->width,
       static_cast<uint16_t>(is_tree ? yes->leaves + no->leaves : 0),
       0,
       condition,
       yes,
       no,
       0,
       {std::min(yes->bounds.low, no->bounds.low), std::max(yes->bounds.high, no->bounds.high)}});
}

const Term* Terms::within(const Term* a, ValueRange bounds) {
  if (bounds.low == bounds.high) return binary(Op::kEqual, a, bounds.low);
  return binary(Op::kAnd, invert(binary(Op::kBelow, a, bounds.low)),
                invert(binary(Op::kBelow, constant(bounds.high, a->width), a)));
}

// Turns a look-up in a table of booleans into range tests on the index. It tests for the runs of
// entries that differ from the last entry.
const Term* Terms::condition_on_index(const Term* index, const LookUpTable& table) {
  const Term* usual = table.entries.back();
  const Term* is_other = constant(0, 1);
  for (size_t start = 0, end = 1; end < table.entries.size(); ++end) {
    if (table.entries[end] == table.entries[start]) continue;
    if (table.entries[start] != usual)
      is_other =
          binary(Op::kOr, is_other, within(index, {table.first + start, table.first + end - 1}));
    start = end;
  }
  return usual->is(1) ? invert(is_other) : is_other;
}

const Term* Terms::look_up(const Term* index, uint64_t first, std::vector<const Term*> entries) {
  LookUpTable table{first, std::move(entries)};
  if (index->is_constant()) return table.at(index->number);
  const uint8_t width = table.entries.front()->width;
  ValueRange bounds = table.entries.front()->bounds;
  for (const Term* entry : table.entries) {
    table.is_constant &= entry->is_constant();
    bounds = {std::min(bounds.low, entry->bounds.low), std::max(bounds.high, entry->bounds.high)};
  }
  if (table.is_constant && width == 1) return condition_on_index(index, table);
  const XXH128_hash_t hash =
      XXH3_128bits_withSeed(table.entries.data(), table.entries.size() * sizeof(void*), first);
  const auto [number, is_new] =
      table_numbers_.try_emplace({hash.low64, hash.high64}, tables_.size());
  if (is_new) tables_.push_back(std::move(table));
  return intern(
      {.op = Op::kLookUp, .width = width, .a = index, .number = number->second, .bounds = bounds});
}

const Term* Terms::fold_into_table(Op op, const Term* a, const Term* b) {
  if (!a->is_constant() && !b->is_constant()) return nullptr;
  return map_constants(b->is_constant() ? a : b, [&](const Term* each) {
    const uint64_t value = b->is_constant() ? calculate(op, a->width, each->number, b->number)
                                            : calculate(op, a->width, a->number, each->number);
    return constant(value, is_comparison(op) ? 1 : a->width);
  });
}

// Constants move outward, so that an address is a base plus a multiple of its index.
const Term* Terms::simplify_sum(Op op, const Term* a, const Term* b) {
  const uint64_t sign = op == Op::kAdd ? 1 : ~0ULL;
  if (b->is_constant()) return nullptr;
  if (a->is_with_constant(Op::kAdd)) return binary(Op::kAdd, binary(op, a->a, b), a->b);
  if (b->is_with_constant(Op::kAdd))
    return binary(Op::kAdd, binary(op, a, b->a), sign * b->b->number);
  const auto [a_base, a_times] = as_multiple(a);
  const auto [b_base, b_times] = as_multiple(b);
  if (a_base == b_base) return binary(Op::kMultiply, a_base, a_times + sign * b_times);
  if (op == Op::kSubtract && a->op == Op::kAdd && (a->a == b || a->b == b))
    return a->a == b ? a->b : a->a;
  return nullptr;
}

const Term* Terms::simplify_with_constant(Op op, const Term* a, uint64_t b) {
  const unsigned width = a->width;
  const bool is_shift = op >= Op::kShiftLeft && op <= Op::kRotateLeft;
  if (b == 0 && (op == Op::kAdd || op == Op::kOr || op == Op::kXor || is_shift)) return a;
  if (b == 1 && op == Op::kMultiply) return a;
  if (op == Op::kSubtract) return binary(Op::kAdd, a, 0 - b);
  if (op == Op::kShiftLeft) return binary(Op::kMultiply, a, calculate(op, width, 1, b));
  if (op == Op::kShiftRightSigned && b >= width - 1 && width > 1)
    return extend(Op::kSignExtend, binary(Op::kLess, a, uint64_t{0}), width);
  if (op == Op::kShiftRight && b == width - 1)
    return extend(Op::kZeroExtend, binary(Op::kLess, a, uint64_t{0}), width);
  if (op == Op::kXor && b == ones(width)) return invert(a);
  if (op == Op::kAnd && (b & (b + 1)) == 0 && a->bounds.high <= b) return a;
  if (op == Op::kAnd && (a->op == Op::kConcat || is_extension(a))) {
    const Term* low = a->op == Op::kConcat ? a->b : a->a;
    if (b <= ones(low->width)) return extend(Op::kZeroExtend, binary(op, low, b), width);
  }
  if (op != Op::kEqual && is_commutative(op) && a->is_with_constant(op))
    return binary(op, a->a, calculate(op, width, a->b->number, b));
  if (op == Op::kMultiply && a->is_with_constant(Op::kAdd))
    return binary(Op::kAdd, binary(op, a->a, b), a->b->number * b);
  return nullptr;
}

const Term* Terms::simplify_equality(const Term* a, const Term* b) {
  if (b->is_with_constant(Op::kAdd))
    return binary(Op::kEqual, binary(Op::kSubtract, a, b->b), b->a);
  if (!b->is_constant()) return nullptr;
  if (a->width == 1) return b->is(1) ? a : invert(a);
  if (a->op == Op::kNot) return binary(Op::kEqual, a->a, ~b->number);
  if (a->is_with_constant(Op::kAdd)) return binary(Op::kEqual, a->a, b->number - a->b->number);
  if (a->is_with_constant(Op::kXor)) return binary(Op::kEqual, a->a, b->number ^ a->b->number);
  if (b->is(0) && (a->op == Op::kSubtract || a->op == Op::kXor))
    return binary(Op::kEqual, a->a, a->b);
  // An inlined memcmp has the form ((a ^ b) | (c ^ d)) == 0.
  if (b->is(0) && a->op == Op::kOr && a->a->op == Op::kXor && a->b->op == Op::kXor)
    return binary(Op::kAnd, binary(Op::kEqual, a->a, b), binary(Op::kEqual, a->b, b));
  if (a->op == Op::kConcat) {
    return binary(Op::kAnd, binary(Op::kEqual, a->b, b->number),
                  binary(Op::kEqual, a->a, b->number >> a->b->width));
  }
  if (a->is_with_constant(Op::kMultiply) && a->a->bounds.high <= ones(a->width) / a->b->number) {
    if (b->number % a->b->number != 0) return constant(0, 1);
    return binary(Op::kEqual, a->a, b->number / a->b->number);
  }
  return is_extension(a) && narrowed(b, a) == nullptr ? constant(0, 1) : nullptr;
}

const Term* Terms::simplify_order(Op op, const Term* a, const Term* b) {
  const uint64_t sign = sign_bit(a->width);
  if (op == Op::kLess)
    return a->bounds.high < sign && b->bounds.high < sign ? binary(Op::kBelow, a, b) : nullptr;
  // Cancel the base address when a pointer is compared with the end of its buffer.
  const Term* sum = a->is_constant() ? b : a;
  const Term* limit = a->is_constant() ? a : b;
  if (!limit->is_constant() || !sum->is_with_constant(Op::kAdd)) return nullptr;
  const uint64_t base = sum->b->number;
  if (sum->a->bounds.high > ones(a->width) - base || limit->number < base) return nullptr;
  const Term* rest = constant(limit->number - base, a->width);
  return a->is_constant() ? binary(op, rest, sum->a) : binary(op, sum->a, rest);
}

const Term* Terms::binary(Op op, const Term* a, const Term* b) {
  if (is_commutative(op) && a->is_constant()) std::swap(a, b);
  if (const Term* folded = fold_into_table(op, a, b)) return folded;
  if (a == b && (op == Op::kAnd || op == Op::kOr)) return a;
  if (a == b && op == Op::kXor) return constant(0, a->width);
  if (a == b && is_comparison(op)) return constant(op == Op::kEqual ? 1 : 0, 1);
  // Both operands choose between two constants, typically booleans that were widened to be
  // combined.
  if (is_bitwise(op) && a->leaves == 2 && b->leaves == 2) {
    return select(a->a, fold_into_table(op, a->b, b), fold_into_table(op, a->c, b));
  }
  const Term* simpler = b->is_constant() ? simplify_with_constant(op, a, b->number) : nullptr;
  if (simpler == nullptr && (op == Op::kAdd || op == Op::kSubtract))
    simpler = simplify_sum(op, a, b);
  if (simpler == nullptr && is_comparison(op))
    simpler = op == Op::kEqual ? simplify_equality(a, b) : simplify_order(op, a, b);
  if (simpler != nullptr) return simpler;
  const Term* wide = is_extension(a) ? a : b;
  if (is_comparison(op) && is_extension(wide) && (op != Op::kLess || wide->op == Op::kSignExtend)) {
    const Term* narrow_a = narrowed(a, wide);
    const Term* narrow_b = narrowed(b, wide);
    if (narrow_a != nullptr && narrow_b != nullptr) return binary(op, narrow_a, narrow_b);
  }
  return intern({.op = op, .width = is_comparison(op) ? uint8_t{1} : a->width, .a = a, .b = b});
}

}  // namespace microflow
