#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "recording/summary.h"

namespace microflow {

enum class Scenario : uint8_t {
  kRecordedOrder,  // each call once, after the one that production made before it
  kBest,           // each call warmed by its own repetition
};

// "best,recorded-order"
std::vector<Scenario> parse_scenarios(std::string_view text);

struct ReplayOptions {
  std::string input;
  std::string output;    // empty for none
  std::string function;  // empty for all
  std::optional<RowId> call;
  std::vector<Scenario> scenarios = {Scenario::kRecordedOrder, Scenario::kBest};
  std::optional<int> cpu;
  int runs = 3;
};

ReplayResult replay(const ReplayOptions& options, Progress& progress);

}  // namespace microflow
