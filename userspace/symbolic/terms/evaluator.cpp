#include "symbolic/terms/evaluator.h"

#include <algorithm>

namespace microflow {

Evaluator::Evaluator(std::span<const Term* const> roots)
    : parts_(roots.front()->owner->parts_of(roots)), values_(parts_.size()) {
  const auto place = [&](const Term* term) -> uint32_t {
    return term != nullptr ? place_of(term) : 0;
  };
  for (const Term* part : parts_)
    operands_.push_back({place(part->a), place(part->b), place(part->c)});
  for (const Term* root : roots) roots_.push_back(place_of(root));
}

size_t Evaluator::place_of(const Term* term) const {
  return std::ranges::lower_bound(parts_, term->id, {}, &Term::id) - parts_.begin();
}

void Evaluator::evaluate(const Input& input) {
  for (size_t place = 0; place < parts_.size(); ++place) {
    const Term& term = *parts_[place];
    const uint64_t a = values_[operands_[place][0]];
    const uint64_t b = values_[operands_[place][1]];
    uint64_t value = 0;
    switch (term.op) {
      case Op::kConstant: value = term.number; break;
      case Op::kVariable: value = input[term.number]; break;
      case Op::kNot: value = ~a; break;
      case Op::kZeroExtend: value = a; break;
      case Op::kSignExtend: value = as_signed(a, term.a->width); break;
      case Op::kExtract: value = a >> term.number; break;
      case Op::kConcat: value = a << term.b->width | b; break;
      case Op::kSelect: value = a != 0 ? b : values_[operands_[place][2]]; break;
      case Op::kLookUp: {
        const Term* entry = term.owner->table_of(&term).at(a);
        value = entry->is_constant() ? entry->number : value_of(entry);
        break;
      }
      default: value = calculate(term.op, term.a->width, a, b);
    }
    values_[place] = value & ones(term.width);
  }
}

bool Evaluator::all_hold(const Input& input) {
  evaluate(input);
  return std::ranges::all_of(roots_, [&](size_t root) { return values_[root] != 0; });
}

}  // namespace microflow
