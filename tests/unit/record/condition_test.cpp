#include "record/plan/condition.h"

#include "../property.h"
#include "model/argument_places.h"

namespace microflow {
namespace {

using Arguments = std::array<int64_t, 3>;

// What BPF does with terms on whole registers.
bool is_met(const Condition& condition, const Arguments& arguments) {
  return std::ranges::any_of(condition, [&](const std::vector<ConditionTerm>& terms) {
    return std::ranges::all_of(terms, [&](const ConditionTerm& term) {
      const auto index =
          std::ranges::find(kArgumentRegisters, term.source) - kArgumentRegisters.begin();
      return (static_cast<uint64_t>(arguments.at(index)) - term.low <= term.span) !=
             term.is_negated;
    });
  });
}

// A random expression, and whether it is true of the arguments.
std::pair<std::string, bool> some_expression(const Arguments& arguments, int depth) {
  if (depth == 0 || pick(0, 3) == 0) {
    const int index = pick(0, 3);
    const int64_t left = arguments.at(index);
    const int64_t right = pick(1, 6);
    const std::array<std::pair<const char*, bool>, 6> forms = {{{"==", left == right},
                                                                {"!=", left != right},
                                                                {"<", left < right},
                                                                {"<=", left <= right},
                                                                {">", left > right},
                                                                {">=", left >= right}}};
    const auto [sign, is_true] = forms.at(pick(0, 6));
    return {fmt::format("arg{} {} {}", index, sign, right), is_true};
  }
  const auto [first, is_first_true] = some_expression(arguments, depth - 1);
  const auto [second, is_second_true] = some_expression(arguments, depth - 1);
  if (pick(0, 2) == 0)
    return {fmt::format("({} || {})", first, second), is_first_true || is_second_true};
  return {fmt::format("{} && {}", first, second), is_first_true && is_second_true};
}

PROPERTY(Condition, MeansWhatItWouldInC, ()) {
  const Arguments arguments = {pick(0, 7), pick(0, 7), pick(0, 7)};
  const auto [text, is_true] = some_expression(arguments, 2);
  RC_LOG() << text;
  RC_ASSERT(is_met(parse_condition(text, Function(), {}), arguments) == is_true);
}

TEST(Condition, DeepNestingAndLongProductsAreRefused) {
  const auto error_of = [](const std::string& text) {
    return error_from([&] { parse_condition(text, Function(), {}); });
  };
  EXPECT_NE(error_of(std::string(100'000, '(')), "");
  std::string product = "arg0 == 0";
  for (int factor = 0; factor < 40; ++factor) product += " && (arg1 == 1 || arg2 == 2)";
  EXPECT_NE(error_of(product).find("limit of 16 comparisons"), std::string::npos);
}

}  // namespace
}  // namespace microflow
