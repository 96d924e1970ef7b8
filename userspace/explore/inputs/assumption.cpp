#include "explore/inputs/assumption.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

constexpr size_t kLongestAssumption = 4096;
constexpr int kDeepestAssumption = 64;

struct Typed {
  const Term* term = nullptr;  // 64 bits wide
  bool is_unsigned = false;
};

struct Operator {
  std::string_view text;
  int precedence;
  Op for_signed;
  Op for_unsigned = for_signed;
};

// An operator must come before any other that is a prefix of it.
constexpr std::array<Operator, 18> kOperators = {{
    {"||", 1, Op::kOr},
    {"&&", 2, Op::kAnd},
    {"==", 6, Op::kEqual},
    {"!=", 6, Op::kEqual},
    {"<<", 8, Op::kShiftLeft},
    {">>", 8, Op::kShiftRightSigned, Op::kShiftRight},
    {"<=", 7, Op::kLess, Op::kBelow},
    {">=", 7, Op::kLess, Op::kBelow},
    {"<", 7, Op::kLess, Op::kBelow},
    {">", 7, Op::kLess, Op::kBelow},
    {"|", 3, Op::kOr},
    {"^", 4, Op::kXor},
    {"&", 5, Op::kAnd},
    {"+", 9, Op::kAdd},
    {"-", 9, Op::kSubtract},
    {"*", 10, Op::kMultiply},
    {"/", 10, Op::kDivideSigned, Op::kDivide},
    {"%", 10, Op::kRemainderSigned, Op::kRemainder},
}};

bool is_in_name(char each) {
  return std::isalnum(static_cast<unsigned char>(each)) != 0 || each == '_';
}

std::string input_names(const Seed& seed) {
  constexpr size_t kMostNamed = 12;
  std::vector<std::string> names;
  for (const Variable& variable : seed.variables) {
    const size_t bracket = variable.name.find('[');
    if (bracket == std::string::npos || variable.name.substr(bracket, 3) == "[0]")
      names.push_back(variable.name);
  }
  if (names.size() > kMostNamed) names.resize(kMostNamed), names.emplace_back("and more");
  return names.empty() ? "none" : join(names, ", ");
}

class ExpressionParser {
 public:
  ExpressionParser(std::string_view text, const Seed& seed, Terms& terms)
      : rest_(text), seed_(seed), terms_(terms) {
    if (text.size() > kLongestAssumption)
      fail("it is longer than {} characters", kLongestAssumption);
  }

  const Term* whole() {
    const Typed value = expression(1, 0);
    if (!trim(rest_).empty()) fail("expected an operator at '{}'", trim(rest_));
    return value.term;
  }
  const Term* is_true(const Term* value) {
    return terms_.invert(terms_.binary(Op::kEqual, value, uint64_t{0}));
  }
  void require_known_names() const {
    if (!unknown_name_.empty())
      fail("'{}' is not an input; those are {}", unknown_name_, input_names(seed_));
  }
  bool has_unknown_name() const { return !unknown_name_.empty(); }

 private:
  bool take(std::string_view text) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  Typed number(uint64_t value) { return {terms_.constant(value, 64)}; }
  Typed as_number(const Term* condition) { return {terms_.extend(Op::kZeroExtend, condition, 64)}; }

  std::optional<Typed> variable() {
    const Variable* longest = nullptr;
    for (const Variable& each : seed_.variables) {
      const size_t size = each.name.size();
      if (rest_.starts_with(each.name) && (size == rest_.size() || !is_in_name(rest_[size])) &&
          (longest == nullptr || size > longest->name.size()))
        longest = &each;
    }
    if (longest == nullptr) return std::nullopt;
    if (longest->kind == TypeKind::kFloat) fail("{} is floating-point", longest->name);
    rest_.remove_prefix(longest->name.size());
    return Typed{
        terms_.extend(longest->is_signed ? Op::kSignExtend : Op::kZeroExtend, longest->term, 64),
        !longest->is_signed && longest->size() == kWord};
  }

  Typed word() {
    size_t size = 0;
    while (size < rest_.size() &&
           (is_in_name(rest_[size]) || rest_[size] == '[' || rest_[size] == ']' ||
            rest_[size] == '.' || rest_.substr(size, 2) == "->" ||
            (size > 0 && rest_.substr(size - 1, 2) == "->")))
      ++size;
    if (size == 0)
      fail("expected a number or a name at {}",
           rest_.empty() ? "the end" : fmt::format("'{}'", rest_));
    const std::string_view text = std::exchange(rest_, rest_.substr(size)).substr(0, size);
    if (std::isdigit(static_cast<unsigned char>(text.front())) != 0) {
      const auto value =
          text.starts_with("0x") ? parse_unsigned(text.substr(2), 16) : parse_unsigned(text);
      if (!value) fail("'{}' is not a number of at most 64 bits", text);
      return {number(*value).term, *value >= sign_bit(64)};
    }
    if (text == "true" || text == "false") return number(text == "true" ? 1 : 0);
    for (const Variable& each : seed_.variables) {
      if (each.enumerators == nullptr) continue;
      const auto found = std::ranges::find(*each.enumerators, text, &Enumerator::name);
      if (found != each.enumerators->end()) return number(found->value);
    }
    unknown_name_ = text;
    return number(0);
  }

  Typed operand(int depth) {
    if (depth > kDeepestAssumption) fail("it is nested more than {} deep", kDeepestAssumption);
    rest_ = trim(rest_);
    if (const auto found = variable()) return *found;
    if (take("!")) return as_number(terms_.invert(is_true(operand(depth + 1).term)));
    if (take("~")) return {terms_.invert(operand(depth + 1).term)};
    if (take("-")) return {terms_.binary(Op::kSubtract, number(0).term, operand(depth + 1).term)};
    if (take("(")) {
      const Typed inner = expression(1, depth + 1);
      if (!take(")")) fail("a ')' is missing");
      return inner;
    }
    if (rest_.size() < 3 || rest_[0] != '\'' || rest_[2] != '\'') return word();
    return number(std::exchange(rest_, rest_.substr(3))[1]);
  }

  Typed apply(const Operator& op, Typed a, Typed b) {
    if (op.precedence <= 2)
      return as_number(terms_.binary(op.for_signed, is_true(a.term), is_true(b.term)));
    if (op.text == ">" || op.text == "<=") std::swap(a, b);
    const bool is_unsigned = a.is_unsigned || b.is_unsigned;
    const Term* result =
        terms_.binary(is_unsigned ? op.for_unsigned : op.for_signed, a.term, b.term);
    if (!is_comparison(op.for_signed)) return {result, is_unsigned};
    return as_number(op.text.size() == 2 && op.text != "==" ? terms_.invert(result) : result);
  }

  Typed expression(int least_precedence, int depth) {
    for (Typed value = operand(depth);;) {
      rest_ = trim(rest_);
      const auto* op = std::ranges::find_if(
          kOperators, [&](const Operator& each) { return rest_.starts_with(each.text); });
      if (op == kOperators.end() || op->precedence < least_precedence) return value;
      take(op->text);
      value = apply(*op, value, expression(op->precedence + 1, depth));
    }
  }

  std::string_view rest_;
  const Seed& seed_;
  Terms& terms_;
  std::string unknown_name_;
};

void set_number(std::string_view text, size_t index, Seed& seed, Terms& terms) {
  ExpressionParser parser(text, seed, terms);
  const Term* value = parser.whole();
  const Variable& variable = seed.variables[index];
  if (parser.has_unknown_name() || !value->is_constant()) fail("'{}' is not an integer", text);
  if (variable.kind == TypeKind::kFloat) fail("{} is floating-point", variable.name);
  const unsigned width = variable.term->width;
  const uint64_t bits = value->number & ones(width);
  if ((bits != value->number && static_cast<uint64_t>(as_signed(bits, width)) != value->number) ||
      bits > variable.term->bounds.high)
    fail("{} does not fit in {}", text, variable.name);
  seed.input[index] = bits;
}

void fill_region(std::string_view text, const InputArea& region, Seed& seed, Terms& terms) {
  const bool is_quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  const bool is_text =
      region.element_size == 1 && (is_quoted || region.is_text ||
                                   text.find_first_not_of("0123456789,") != std::string_view::npos);
  if (is_quoted) text = text.substr(1, text.size() - 2);
  const std::vector<std::string_view> numbers = split(text, ',');
  const size_t count = is_text ? text.size() : numbers.size();
  const size_t room = region.end_variable - region.first_variable;
  if (count > room) fail("{} has room for {}, not {}; see --buffer", region.name, room, count);
  for (size_t index = 0; index < count; ++index) {
    if (is_text) seed.input[region.first_variable + index] = static_cast<uint8_t>(text[index]);
    if (!is_text) set_number(numbers[index], region.first_variable + index, seed, terms);
  }
  for (size_t index = 0; index < seed.variables.size(); ++index) {
    const std::string& name = seed.variables[index].name;
    if (name == region.name + ".size()" ||
        (std::ranges::count(region.lengths, index) > 0 && sounds_like_length(name)))
      seed.input[index] = count;
  }
}

}  // namespace

const Term* parse_assumption(std::string_view text, const Seed& seed, Terms& terms,
                             bool must_exist) {
  ExpressionParser parser(text, seed, terms);
  const Term* condition = parser.is_true(parser.whole());
  if (must_exist) parser.require_known_names();
  return parser.has_unknown_name() ? nullptr : condition;
}

void set_seed_value(std::string_view setting, Seed& seed, Terms& terms) {
  const size_t sign = setting.find('=');
  if (sign == std::string_view::npos) fail("it is not NAME=VALUE");
  const std::string_view name = trim(setting.substr(0, sign));
  const auto variable = std::ranges::find(seed.variables, name, &Variable::name);
  const InputArea* region = seed.region_named(name);
  if (variable != seed.variables.end())
    return set_number(setting.substr(sign + 1), variable - seed.variables.begin(), seed, terms);
  if (region != nullptr && region->holds_numbers)
    return fill_region(setting.substr(sign + 1), *region, seed, terms);
  fail("'{}' is not an input; those are {}", name, input_names(seed));
}

std::set<std::string> pointers_named_in(const std::vector<std::string>& assumptions,
                                        const std::vector<std::string>& settings) {
  std::set<std::string> pointers;
  for (size_t index = 0; index < kArgumentRegisters.size(); ++index) {
    const std::string name = fmt::format("arg{}", index);
    const auto indexes_it = [&](const std::string& text) {
      return text.find(name + '[') != std::string::npos;
    };
    const auto gives_it_text = [&](const std::string& text) {
      return text.starts_with(name + '=') &&
             text.find_first_not_of("-0123456789", name.size() + 1) != std::string::npos &&
             !text.starts_with(name + "=0x");
    };
    if (std::ranges::any_of(assumptions, indexes_it) || std::ranges::any_of(settings, indexes_it) ||
        std::ranges::any_of(settings, gives_it_text))
      pointers.insert(name);
  }
  return pointers;
}

}  // namespace microflow
