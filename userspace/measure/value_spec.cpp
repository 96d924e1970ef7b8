#include "measure/value_spec.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

using Number = ValueSpec::Number;
using Names = std::vector<std::pair<std::string, Number>>;

Number parse_number(std::string_view text, const Names& names) {
  text = trim(text);
  for (const auto& [name, value] : names) {
    if (name == text) return value;
  }
  const bool is_negative = text.starts_with('-');
  const std::string_view digits = text.substr(is_negative ? 1 : 0);
  if (const auto whole = digits.starts_with("0x") ? parse_unsigned(digits.substr(2), 16)
                                                  : parse_unsigned(digits)) {
    return is_negative ? -static_cast<Number>(*whole) : static_cast<Number>(*whole);
  }
  double real = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), real);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(real))
    fail("'{}' is not a number", text);
  return real;
}

}  // namespace

ValueSpec::ValueSpec(std::string_view text, const Names& names) {
  const auto add_all = [&](std::string_view list) {
    for (const std::string_view each : split(list, ','))
      numbers_.push_back(parse_number(each, names));
  };
  text = trim(text);
  if (const size_t open = text.find('('); open != std::string::npos) {
    static constexpr std::array kNames = {"uniform", "normal", "exponential", "lognormal"};
    const std::string_view name = text.substr(0, open);
    const auto* found = std::ranges::find(kNames, name);
    if (found == kNames.end())
      fail("'{}' is not a distribution; those are {}", name,
           join({kNames.begin(), kNames.end()}, ", "));
    if (!text.ends_with(')')) fail("'{}' lacks its closing bracket", text);
    shape_ = static_cast<Shape>(static_cast<int>(Shape::kUniform) + (found - kNames.begin()));
    add_all(text.substr(open + 1, text.size() - open - 2));
    const size_t wanted = shape_ == Shape::kExponential ? 1 : 2;
    if (numbers_.size() != wanted)
      fail("'{}' needs {}", text, wanted == 1 ? "one number" : "two numbers");
    if (shape_ == Shape::kUniform
            ? numbers_[0] > numbers_[1]
            : numbers_.back() <= 0 || (shape_ == Shape::kLogNormal && numbers_[0] <= 0)) {
      fail("'{}' is an empty or negative spread", text);
    }
  } else if (const size_t dots = text.find(".."); dots != std::string::npos) {
    shape_ = Shape::kRange;
    const size_t colon = text.find(':', dots);
    numbers_ = {parse_number(text.substr(0, dots), names),
                parse_number(text.substr(0, colon).substr(dots + 2), names),
                colon == std::string::npos ? 1 : parse_number(text.substr(colon + 1), {})};
    if (numbers_[0] > numbers_[1] || numbers_[2] <= 0) fail("the range '{}' must go upward", text);
  } else {
    add_all(text);
  }
}

std::optional<uint64_t> ValueSpec::count() const {
  if (shape_ == Shape::kList) return numbers_.size();
  if (shape_ != Shape::kRange) return std::nullopt;
  // The slack lets 0..1:0.1 reach 1.
  return static_cast<uint64_t>(std::min((numbers_[1] - numbers_[0]) / numbers_[2] + 1e-9L, 1e19L)) +
         1;
}

Number ValueSpec::at(uint64_t index, uint64_t calls, std::mt19937_64& random) const {
  switch (shape_) {
    case Shape::kList: return numbers_[index % numbers_.size()];
    case Shape::kRange: {
      const uint64_t values = count().value();
      const Number position = values <= calls ? index % values
                                              : std::floor(static_cast<Number>(values - 1) * index /
                                                           std::max<uint64_t>(calls - 1, 1));
      return numbers_[0] + position * numbers_[2];
    }
    case Shape::kUniform: return std::uniform_real_distribution(numbers_[0], numbers_[1])(random);
    case Shape::kNormal: return std::normal_distribution(numbers_[0], numbers_[1])(random);
    case Shape::kExponential: return std::exponential_distribution(1 / numbers_[0])(random);
    case Shape::kLogNormal:
      return std::lognormal_distribution(std::log(numbers_[0]), numbers_[1])(random);
  }
  return 0;
}

}  // namespace microflow
