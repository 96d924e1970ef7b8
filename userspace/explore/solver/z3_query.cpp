#include "explore/solver/z3_query.h"

#include <z3++.h>

#include <algorithm>
#include <unordered_map>

#include "base/clock.h"

namespace microflow {
namespace {

constexpr const char* kMostMegabytes = "700";

// Every term becomes a bit vector, conditions too.
class Translation {
 public:
  explicit Translation(z3::context& context) : context_(context) {}

  void add(const Term* term) { made_.emplace(term, translate(*term)); }
  z3::expr of(const Term* term) const {
    return term->is_constant() ? context_.bv_val(term->number, term->width) : made_.at(term);
  }
  z3::expr holds(const Term* term) const { return of(term) == context_.bv_val(1, 1); }

 private:
  z3::expr as_bit(const z3::expr& condition) const {
    return z3::ite(condition, context_.bv_val(1, 1), context_.bv_val(0, 1));
  }

  // Builds a balanced tree of if-then-else, so that it is shallow and runs of equal entries merge.
  z3::expr entry_of(const LookUpTable& table, const z3::expr& index, size_t start,
                    size_t end) const {
    const std::span part(&table.entries[start], end - start);
    if (std::ranges::count(part, part.front()) == std::ssize(part)) return of(part.front());
    const size_t middle = (start + end) / 2;
    return z3::ite(
        z3::ult(index, context_.bv_val(table.first + middle, index.get_sort().bv_size())),
        entry_of(table, index, start, middle), entry_of(table, index, middle, end));
  }

  z3::expr translate_pair(const Term& term, const z3::expr& a, const z3::expr& b) const {
    const unsigned width = term.width;
    switch (term.op) {
      case Op::kConcat: return z3::concat(a, b);
      case Op::kAdd: return a + b;
      case Op::kSubtract: return a - b;
      case Op::kMultiply: return a * b;
      case Op::kMultiplyHigh:
        return (z3::zext(a, width) * z3::zext(b, width)).extract(2 * width - 1, width);
      case Op::kMultiplyHighSigned:
        return (z3::sext(a, width) * z3::sext(b, width)).extract(2 * width - 1, width);
      case Op::kDivide: return z3::udiv(a, b);
      case Op::kDivideSigned: return a / b;
      case Op::kRemainder: return z3::urem(a, b);
      case Op::kRemainderSigned: return z3::srem(a, b);
      case Op::kAnd: return a & b;
      case Op::kOr: return a | b;
      case Op::kXor: return a ^ b;
      case Op::kShiftLeft: return z3::shl(a, b);
      case Op::kShiftRight: return z3::lshr(a, b);
      case Op::kShiftRightSigned: return z3::ashr(a, b);
      case Op::kRotateLeft: return z3::shl(a, b) | z3::lshr(a, context_.bv_val(width, width) - b);
      case Op::kEqual: return as_bit(a == b);
      case Op::kBelow: return as_bit(z3::ult(a, b));
      default: return as_bit(a < b);
    }
  }

  z3::expr translate(const Term& term) const {
    switch (term.op) {
      case Op::kConstant: return of(&term);
      case Op::kVariable:
        return context_.constant(context_.int_symbol(static_cast<int>(term.number)),
                                 context_.bv_sort(term.width));
      case Op::kNot: return ~of(term.a);
      case Op::kZeroExtend: return z3::zext(of(term.a), term.width - term.a->width);
      case Op::kSignExtend: return z3::sext(of(term.a), term.width - term.a->width);
      case Op::kExtract: return of(term.a).extract(term.number + term.width - 1, term.number);
      case Op::kSelect: return z3::ite(holds(term.a), of(term.b), of(term.c));
      case Op::kLookUp: {
        const LookUpTable& table = term.owner->table_of(&term);
        const z3::expr index = of(term.a);
        return z3::ite(z3::ult(index, context_.bv_val(table.first, term.a->width)),
                       of(table.entries.back()), entry_of(table, index, 0, table.entries.size()));
      }
      default: return translate_pair(term, of(term.a), of(term.b));
    }
  }

  z3::context& context_;
  std::unordered_map<const Term*, z3::expr> made_;
};

// Z3's general strategy takes longer to set up than most queries take to solve.
z3::solver bit_blasting_solver(z3::context& context, int64_t limit_ns) {
  const auto step = [&](const char* name) { return z3::tactic(context, name); };
  z3::solver solver = (step("simplify") & step("propagate-values") & step("solve-eqs") &
                       step("simplify") & step("bit-blast") & step("sat"))
                          .mk_solver();
  z3::params settings(context);
  settings.set("timeout", static_cast<unsigned>(std::max<int64_t>(1, limit_ns / kMillisecond)));
  settings.set("ctrl_c", false);
  solver.set(settings);
  return solver;
}

}  // namespace

Z3Queries::Z3Queries() { z3::set_param("memory_max_size", kMostMegabytes); }
Z3Queries::~Z3Queries() = default;

Answer Z3Queries::solve(std::span<const Term* const> conditions, int64_t limit_ns, Input& input) {
  if (!context_) context_ = std::make_unique<z3::context>();
  try {
    z3::solver solver = bit_blasting_solver(*context_, limit_ns);
    Translation translation(*context_);
    std::vector<const Term*> variables;
    for (const Term* part : conditions.front()->owner->parts_of(conditions)) {
      translation.add(part);
      if (part->op != Op::kVariable) continue;
      variables.push_back(part);
      solver.add(z3::ule(translation.of(part), context_->bv_val(part->bounds.high, part->width)));
    }
    for (const Term* condition : conditions) solver.add(translation.holds(condition));
    const z3::check_result result = solver.check();
    if (result != z3::sat) return result == z3::unsat ? Answer::kImpossible : Answer::kUnknown;
    const z3::model model = solver.get_model();
    for (const Term* variable : variables)
      input[variable->number] = model.eval(translation.of(variable), true).get_numeral_uint64();
    return Answer::kFound;
  } catch (const z3::exception&) {
    // Z3 ran out of memory. Destroying the context frees it.
    context_.reset();
    return Answer::kUnknown;
  }
}

}  // namespace microflow
