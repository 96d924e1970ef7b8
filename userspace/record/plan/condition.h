// Conditions on a call's entry state, which a probe can test: those of `--when`, and those that the
// recorder learns from slow calls.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/model.h"

namespace microflow {

// Whether one value lies in a range. Every comparison can be put that way.
struct ConditionTerm {
  static constexpr size_t kMaxLoads = 4;

  // The value starts as this register. Each offset is then added to it, and memory there is loaded.
  Register source = kRdi;
  std::vector<int32_t> offsets;
  uint8_t size = 8;  // of the last load
  uint8_t first_bit = 0;
  uint8_t bit_count = 64;
  bool is_signed = false;
  bool is_from_entry = false;  // the function's own address is subtracted from the value

  // It holds if value - low <= span, without sign; or the opposite, if it is negated.
  uint64_t low = 0;
  uint64_t span = 0;
  bool is_negated = false;

  bool operator==(const ConditionTerm&) const = default;
};

// It holds if all terms of any one alternative hold. With no alternatives, it is no condition.
using Condition = std::vector<std::vector<ConditionTerm>>;
inline constexpr size_t kMaxConditionTerms = 16;

// Where the code of a caller is.
struct CallerRange {
  uint64_t start = 0;
  uint64_t size = 0;
  bool is_from_entry = false;
};

// Returns each copy of the function of that name. Fails if there is none.
using CallerFinderByName = std::function<std::vector<CallerRange>(const std::string&)>;

// Compiles text such as `size > 100 && (order->side == kBuy || caller == on_timer)`.
Condition parse_condition(std::string_view text, const Function& function,
                          const CallerFinderByName& find_caller);

}  // namespace microflow
