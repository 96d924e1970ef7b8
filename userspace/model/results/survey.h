// The results of `list`, `record --dry-run` and `doctor`, none of which records anything.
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
  std::string declaration;      // empty without debug information
  std::string refusal;          // why it cannot be probed, if it cannot
  std::string probes;           // the name of a ProbeMethod, unless it cannot be probed
  std::string why_not_patched;  // for `list --probes patch`
  std::vector<SurveyedSite> sites;
  std::string traps;              // the kernel traps that an ordinary call would take
  std::optional<double> cost_ns;  // the total cost of those traps
  std::vector<std::string> notes;
};

struct Survey {
  std::vector<SurveyedFunction> functions;
  std::string why_no_costs;  // empty if they were measured
};

// The result of one check by `doctor`.
struct Finding {
  enum class State : uint8_t { kOk, kLimited, kMissing };

  std::string name;
  State state = State::kOk;
  std::string detail;
  std::string fix;  // empty if there is nothing to fix
};

}  // namespace microflow
