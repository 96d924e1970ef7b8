#include "replay/scenarios/options.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

constexpr std::array kScenarioNames = {"best", "recorded-order", "fitted", "adverse", "custom"};

}  // namespace

const char* name_of(Scenario scenario) { return kScenarioNames.at(static_cast<size_t>(scenario)); }

std::vector<Scenario> parse_scenarios(std::string_view text) {
  std::vector<Scenario> scenarios;
  for (const std::string_view name : split(text, ',')) {
    const auto* found = std::ranges::find(kScenarioNames, trim(name));
    if (found == kScenarioNames.end()) {
      fail("'{}' is not a scenario; those are {}", name,
           join({kScenarioNames.begin(), kScenarioNames.end()}, ", "));
    }
    const auto scenario = static_cast<Scenario>(found - kScenarioNames.begin());
    if (std::ranges::find(scenarios, scenario) == scenarios.end()) scenarios.push_back(scenario);
  }
  return scenarios;
}

}  // namespace microflow
