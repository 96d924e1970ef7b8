// The values that instruction semantics compute with, and their operators.
#pragma once

#include "symbolic/terms/term.h"

namespace microflow {

// A concolic value: its concrete bits in this run and, if it depends on the inputs, its term.
struct Word {
  uint64_t bits = 0;
  uint8_t width = 64;
  const Term* term = nullptr;

  Word() = default;
  Word(uint64_t value, unsigned bit_count, const Term* meaning = nullptr)
      : bits(value & ones(bit_count)),
        width(static_cast<uint8_t>(bit_count)),
        term(meaning != nullptr && !meaning->is_constant() ? meaning : nullptr) {}

  Word like(uint64_t value) const { return {value, width}; }
  const Term* in(Terms& terms) const {
    return term != nullptr ? term : terms.constant(bits, width);
  }
};

inline Word truth(bool value) { return {value ? 1U : 0U, 1}; }

Word combine(Op op, Word a, Word b);
Word operator~(Word a);
Word bits_of(Word a, unsigned low, unsigned width);
Word joined(Word high, Word low);
// Both of these truncate a word that is wider than `width`.
Word zero_extended(Word a, unsigned width);
Word sign_extended(Word a, unsigned width);
Word choose(Word condition, Word yes, Word no);

inline Word operator+(Word a, Word b) { return combine(Op::kAdd, a, b); }
inline Word operator-(Word a, Word b) { return combine(Op::kSubtract, a, b); }
inline Word operator*(Word a, Word b) { return combine(Op::kMultiply, a, b); }
inline Word operator&(Word a, Word b) { return combine(Op::kAnd, a, b); }
inline Word operator|(Word a, Word b) { return combine(Op::kOr, a, b); }
inline Word operator^(Word a, Word b) { return combine(Op::kXor, a, b); }
inline Word operator<<(Word a, Word b) { return combine(Op::kShiftLeft, a, b); }
inline Word operator>>(Word a, Word b) { return combine(Op::kShiftRight, a, b); }
inline Word operator+(Word a, uint64_t b) { return a + a.like(b); }
inline Word operator-(Word a, uint64_t b) { return a - a.like(b); }
inline Word operator&(Word a, uint64_t b) { return a & a.like(b); }

inline Word equal(Word a, Word b) { return combine(Op::kEqual, a, b); }
inline Word below(Word a, Word b) { return combine(Op::kBelow, a, b); }
inline Word less(Word a, Word b) { return combine(Op::kLess, a, b); }
inline Word is_zero(Word a) { return equal(a, a.like(0)); }
inline Word is_negative(Word a) { return less(a, a.like(0)); }

}  // namespace microflow
