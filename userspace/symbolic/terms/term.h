// Terms are bit-vector expressions over a call's inputs.
//
// Terms are hash-consed, so equal terms are the same object. A term's operands have smaller ids
// than it has, so code can visit terms in id order instead of recursing. That matters because the
// term for a checksum is thousands of levels deep.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <unordered_set>
#include <vector>

namespace microflow {

// Shifts by the width or more, and division by zero, are as in SMT-LIB.
enum class Op : uint8_t {
  kConstant,
  kVariable,
  kNot,
  kZeroExtend,
  kSignExtend,
  kExtract,
  kConcat,  // a is the high part, and b the low part
  kAdd,
  kSubtract,
  kMultiply,
  kMultiplyHigh,
  kMultiplyHighSigned,
  kDivide,
  kDivideSigned,
  kRemainder,
  kRemainderSigned,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kShiftRightSigned,
  kRotateLeft,  // by less than the width
  kEqual,
  kBelow,
  kLess,
  kSelect,  // a ? b : c
  kLookUp,  // a table's entry at index a, or its last entry if a is out of range
};

constexpr uint64_t ones(unsigned width) { return width >= 64 ? ~0ULL : (1ULL << width) - 1; }
constexpr uint64_t sign_bit(unsigned width) { return 1ULL << (width - 1); }
constexpr int64_t as_signed(uint64_t bits, unsigned width) {
  return static_cast<int64_t>(bits << (64 - width)) >> (64 - width);
}
constexpr bool is_comparison(Op op) { return op >= Op::kEqual && op <= Op::kLess; }

// For the operations from kAdd to kLess, on operands of that width.
uint64_t calculate(Op op, unsigned width, uint64_t a, uint64_t b);

// A range of unsigned values that includes both ends.
struct ValueRange {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const ValueRange&) const = default;
};

class Terms;

struct Term {
  Op op = Op::kConstant;
  uint8_t width = 0;  // 1 for a condition
  // If the term is a constant or a tree of selects among constants, its number of leaves; otherwise
  // 0.
  uint16_t leaves = 0;
  uint32_t id = 0;
  const Term* a = nullptr;
  const Term* b = nullptr;
  const Term* c = nullptr;
  // The constant, the variable's or the table's number, or the lowest bit extracted.
  uint64_t number = 0;
  ValueRange bounds;
  Terms* owner = nullptr;

  bool is_constant() const { return op == Op::kConstant; }
  bool is(uint64_t value) const { return is_constant() && number == value; }
  // Whether the term is the operation `wanted`, with a constant as its second operand.
  bool is_with_constant(Op wanted) const { return op == wanted && b->is_constant(); }
};

struct LookUpTable {
  uint64_t first = 0;  // the index of entries[0]
  std::vector<const Term*> entries;
  bool is_constant = true;

  const Term* at(uint64_t index) const {
    return index - first < entries.size() ? entries[index - first] : entries.back();
  }
};

// Returns the variables among `parts`, ordered by variable number.
std::vector<const Term*> only_variables(std::vector<const Term*> parts);

// Bounds on the term's value, given bounds on its first two operands.
ValueRange bounds_from(const Term& term, ValueRange a, ValueRange b);

// Creates, simplifies and owns terms.
class Terms {
 public:
  Terms() = default;
  Terms(const Terms&) = delete;
  Terms& operator=(const Terms&) = delete;

  const Term* constant(uint64_t value, unsigned width);
  // `most` is the variable's upper bound. The simplifier relies on it, so solvers must respect it.
  const Term* variable(uint64_t number, unsigned width, uint64_t most);
  const Term* invert(const Term* a);
  const Term* extend(Op op, const Term* a, unsigned width);
  const Term* extract(const Term* a, unsigned low, unsigned width);
  const Term* concat(const Term* high, const Term* low);
  const Term* binary(Op op, const Term* a, const Term* b);
  const Term* binary(Op op, const Term* a, uint64_t b) {
    return binary(op, a, constant(b, a->width));
  }
  const Term* select(const Term* condition, const Term* yes, const Term* no);
  const Term* look_up(const Term* index, uint64_t first, std::vector<const Term*> entries);
  const Term* within(const Term* a, ValueRange bounds);

  const LookUpTable& table_of(const Term* look_up) const { return tables_[look_up->number]; }
  // Returns the roots and all their subterms, with operands before the terms that use them.
  std::vector<const Term*> parts_of(std::span<const Term* const> roots);

 private:
  struct Hash {
    size_t operator()(const Term* term) const;
  };
  struct Same {
    bool operator()(const Term* x, const Term* y) const;
  };

  const Term* intern(Term term);
  // Applies `change` to each constant that `a` can be. Returns null unless `a` is a constant or a
  // choice among constants.
  template <typename Change>
  const Term* map_constants(const Term* a, const Change& change);
  const Term* fold_into_table(Op op, const Term* a, const Term* b);
  const Term* condition_on_index(const Term* index, const LookUpTable& table);
  const Term* simplify_sum(Op op, const Term* a, const Term* b);
  const Term* simplify_with_constant(Op op, const Term* a, uint64_t b);
  const Term* simplify_equality(const Term* a, const Term* b);
  const Term* simplify_order(Op op, const Term* a, const Term* b);

  std::deque<Term> terms_;
  std::unordered_set<const Term*, Hash, Same> known_;
  std::deque<LookUpTable> tables_;
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> table_numbers_;  // by a 128-bit hash
  std::vector<uint32_t> visits_;                                     // by id
  uint32_t visit_ = 0;
};

}  // namespace microflow
