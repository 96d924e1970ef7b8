// What commands find out without recording anything.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace microflow {

struct SurveyedSite {
  uint64_t address = 0;
  std::string role;
  std::string instruction;
  std::string trap;
  std::optional<double> cost_ns;
};

struct SurveyedFunction {
  std::string name;
  std::string object;
  uint64_t address = 0;
  std::string declaration;  // empty without debug information
  std::string refusal;      // why it cannot be probed, if it cannot
  std::vector<SurveyedSite> sites;
  std::string traps;              // that a plain call pays for
  std::optional<double> cost_ns;  // of those
  std::vector<std::string> notes;
};

struct Survey {
  std::vector<SurveyedFunction> functions;
  std::string why_no_costs;  // empty if they were measured
};

// One thing that `doctor` has looked at.
struct Finding {
  enum class State : uint8_t { kOk, kLimited, kMissing };

  std::string name;
  State state = State::kOk;
  std::string detail;
  std::string fix;  // empty if there is nothing to fix
};

}  // namespace microflow
