#include "explore/inputs/term_text.h"

#include <algorithm>

#include "base/error.h"

namespace microflow {
namespace {

constexpr size_t kLongestTermText = 150;
constexpr int kDeepestTermText = 40;

// Operator precedence, loosest first. It is C's, except that bitwise operators always get brackets,
// for clarity.
enum Binding : uint8_t { kEither, kBoth, kCompared, kBitwise, kSummed, kMultiplied, kPrefixed };

std::string number_text(uint64_t bits, unsigned width, bool is_signed) {
  constexpr int64_t kLargestDecimal = 10'000'000;
  const int64_t number = as_signed(bits, width);
  if (is_signed && number < 0 && (number > -kLargestDecimal || width <= 32))
    return std::to_string(number);
  if (is_signed && number < 0) return fmt::format("-{:#x}", 0 - static_cast<uint64_t>(number));
  return bits < kLargestDecimal || bits % 1000 == 0 ? std::to_string(bits)
                                                    : fmt::format("{:#x}", bits);
}

class TermWriter {
 public:
  explicit TermWriter(const Seed& seed) : seed_(seed) {}

  std::string text_of(const Term* term, Binding least) {
    write(term, least);
    return text_.size() > kLongestTermText ? text_.substr(0, kLongestTermText) + "..." : text_;
  }

 private:
  void write_cast(const Term* term, bool is_signed, unsigned width) {
    text_ += fmt::format("({}int{}_t)", is_signed ? "" : "u", width);
    write(term, kPrefixed);
  }

  // Writes the term, with a cast if its signedness would otherwise be misread.
  void write_as(const Term* term, std::optional<bool> is_signed, Binding least) {
    if (term->is_constant()) {
      text_ += number_text(term->number, term->width, is_signed.value_or(false));
    } else if (is_signed && *is_signed != reads_as_signed(term, seed_) &&
               term->bounds.high >= sign_bit(term->width)) {
      write_cast(term, *is_signed, term->width);
    } else {
      write(term, least);
    }
  }

  void write_infix(const Term* term, const char* sign, Binding binding, Binding least,
                   std::optional<bool> is_signed = {}) {
    const bool has_brackets = binding < least || (binding == kBitwise && least >= kCompared);
    const auto tighter = binding == kBitwise ? kPrefixed : static_cast<Binding>(binding + 1);
    text_ += has_brackets ? "(" : "";
    write_as(term->a, is_signed, binding == kBitwise || binding == kCompared ? tighter : binding);
    text_ += fmt::format(" {} ", sign);
    if (term->is_with_constant(Op::kEqual)) {
      text_ += constant_text(term->b->number, term->a, seed_);
    } else {
      write_as(term->b, is_signed, binding < kCompared ? binding : tighter);
    }
    text_ += has_brackets ? ")" : "";
  }

  void write_call(std::string_view name, const std::vector<const Term*>& arguments) {
    text_ += fmt::format("{}(", name);
    for (const Term* const& each : arguments) {
      text_ += &each == arguments.data() ? "" : ", ";
      write(each, kEither);
    }
    text_ += ')';
  }

  void write_comparison(const Term* term, bool holds, Binding least) {
    if (term->op == Op::kEqual) return write_infix(term, holds ? "==" : "!=", kCompared, least);
    write_infix(term, holds ? "<" : ">=", kCompared, least, term->op == Op::kLess);
  }

  void write_sum(const Term* term, Binding least) {
    if (!term->b->is_constant() || term->b->number < sign_bit(term->width))
      return write_infix(term, "+", kSummed, least);
    const Term difference{.op = Op::kSubtract,
                          .a = term->a,
                          .b = term->owner->constant(0 - term->b->number, term->width)};
    write_infix(&difference, "-", kSummed, least);
  }

  void write_part(const Term* term) {
    if (term->number == 0) return write_cast(term->a, false, term->width);
    text_ += fmt::format("(uint{}_t)(", term->width);
    write(term->a, kPrefixed);
    text_ += fmt::format(" >> {})", term->number);
  }

  // Writes bytes that were loaded as one word, the lowest first.
  void write_word(const Term* term) {
    std::vector<const Term*> parts;
    for (; term->op == Op::kConcat; term = term->b) parts.push_back(term->a);
    parts.push_back(term);
    std::ranges::reverse(parts);
    if (is_array(parts)) {
      text_ += fmt::format("word({})", stretch_name(name_of(parts.front()), name_of(parts.back())));
      return;
    }
    write_call("word", parts);
  }

  const std::string& name_of(const Term* variable) const {
    return seed_.variables[variable->number].name;
  }

  bool is_array(const std::vector<const Term*>& terms) const {
    const auto stem_of = [&](const Term* each) {
      return name_of(each).substr(0, name_of(each).rfind('['));
    };
    uint64_t next = terms.front()->number;
    return std::ranges::all_of(terms, [&](const Term* each) {
      return each->op == Op::kVariable && each->number == next++ && name_of(each).ends_with(']') &&
             stem_of(each) == stem_of(terms.front());
    });
  }

  // Writes a table look-up. If the table is part of an input array, it uses the array's name.
  void write_entry(const Term* term) {
    const LookUpTable& table = term->owner->table_of(term);
    if (!is_array(table.entries)) return write_call("table", {term->a});
    const std::string& name = name_of(table.entries.front());
    const size_t bracket = name.rfind('[');
    const auto offset = static_cast<int64_t>(std::stoull(name.substr(bracket + 1)) - table.first);
    text_ += name.substr(0, bracket + 1);
    write(term->a, kSummed);
    text_ += offset == 0 ? "]" : fmt::format(" {} {}]", offset < 0 ? '-' : '+', std::abs(offset));
  }

  void write_choice(const Term* term) {
    text_ += '(';
    write(term->a, kCompared);
    text_ += " ? ";
    write(term->b, kEither);
    text_ += " : ";
    write(term->c, kEither);
    text_ += ')';
  }

  void write_operation(const Term* term, Binding least) {
    const bool is_truth = term->width == 1;
    switch (term->op) {
      case Op::kConstant: return write_as(term, term->width >= 32, least);
      case Op::kVariable: text_ += name_of(term); return;
      case Op::kNot:
        if (is_comparison(term->a->op)) return write_comparison(term->a, false, least);
        text_ += is_truth ? '!' : '~';
        return write(term->a, kPrefixed);
      case Op::kZeroExtend:
      case Op::kSignExtend: return write_as(term->a, term->op == Op::kSignExtend, least);
      case Op::kExtract: return write_part(term);
      case Op::kConcat: return write_word(term);
      case Op::kAdd: return write_sum(term, least);
      case Op::kSubtract: return write_infix(term, "-", kSummed, least);
      case Op::kMultiply: return write_infix(term, "*", kMultiplied, least);
      case Op::kMultiplyHigh: return write_call("umulh", {term->a, term->b});
      case Op::kMultiplyHighSigned: return write_call("smulh", {term->a, term->b});
      case Op::kDivide:
      case Op::kDivideSigned:
        return write_infix(term, "/", kMultiplied, least, term->op == Op::kDivideSigned);
      case Op::kRemainder:
      case Op::kRemainderSigned:
        return write_infix(term, "%", kMultiplied, least, term->op == Op::kRemainderSigned);
      case Op::kAnd:
        return write_infix(term, is_truth ? "&&" : "&", is_truth ? kBoth : kBitwise, least);
      case Op::kOr:
        return write_infix(term, is_truth ? "||" : "|", is_truth ? kEither : kBitwise, least);
      case Op::kXor: return write_infix(term, "^", kBitwise, least);
      case Op::kShiftLeft: return write_infix(term, "<<", kBitwise, least);
      case Op::kShiftRight:
      case Op::kShiftRightSigned:
        return write_infix(term, ">>", kBitwise, least, term->op == Op::kShiftRightSigned);
      case Op::kRotateLeft: return write_call("rotl", {term->a, term->b});
      case Op::kSelect: return write_choice(term);
      case Op::kLookUp: return write_entry(term);
      default: return write_comparison(term, true, least);
    }
  }

  void write(const Term* term, Binding least) {
    if (text_.size() > kLongestTermText) return;
    ++depth_ > kDeepestTermText ? void(text_ += "...") : write_operation(term, least);
    --depth_;
  }

  const Seed& seed_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace

std::string condition_text(const Term* condition, const Seed& seed) {
  return TermWriter(seed).text_of(condition, kBoth);
}
std::string operand_text(const Term* term, const Seed& seed) {
  return TermWriter(seed).text_of(term, kBitwise);
}

std::string stretch_name(const std::string& first, const std::string& last) {
  return fmt::format("{}..{}", first.substr(0, first.size() - 1), last.substr(last.rfind('[') + 1));
}

bool reads_as_signed(const Term* term, const Seed& seed) {
  const auto keeps_type = [](Op op) {
    return op == Op::kNot || (op >= Op::kAdd && op <= Op::kMultiply) ||
           (op >= Op::kAnd && op <= Op::kShiftLeft);
  };
  while (keeps_type(term->op) || term->op == Op::kSelect)
    term = term->op == Op::kSelect || (term->a->is_constant() && term->b != nullptr) ? term->b
                                                                                     : term->a;
  if (term->op == Op::kVariable) return seed.variables[term->number].is_signed;
  return term->op == Op::kSignExtend || term->op == Op::kMultiplyHighSigned ||
         term->op == Op::kDivideSigned || term->op == Op::kRemainderSigned ||
         term->op == Op::kShiftRightSigned;
}

std::string constant_text(uint64_t bits, const Term* subject, const Seed& seed) {
  const Variable* variable =
      subject->op == Op::kVariable ? &seed.variables[subject->number] : nullptr;
  if (variable != nullptr && variable->kind == TypeKind::kBool) return bits != 0 ? "true" : "false";
  if (variable != nullptr && variable->is_text && bits >= ' ' && bits <= '~' && bits != '\'' &&
      bits != '\\')
    return fmt::format("'{}'", static_cast<char>(bits));
  if (variable != nullptr && variable->enumerators != nullptr) {
    for (const auto& [name, value] : *variable->enumerators) {
      if ((value & ones(subject->width)) == bits) return name;
    }
  }
  return number_text(bits, subject->width, reads_as_signed(subject, seed));
}

}  // namespace microflow
