// Turns comparisons into a pass or a fail for CI. A pass needs confidence intervals within the
// limits, so too little data gives "undecided".
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stats/comparison.h"

namespace microflow {

enum class GateOutcome : uint8_t { kPass, kFail, kUndecided };

const char* name_of(GateOutcome outcome);

struct GateLimit {
  // Unset for the general limit, which applies to all other quantiles.
  std::optional<Quantile> quantile;
  double rise = 0;  // 0.05 for 5%
};

// "5%", or "p50=3%,p99.9=10%"
std::vector<GateLimit> parse_gate_limits(std::string_view text);

struct Gate {
  std::vector<GateLimit> limits;
  double min_delta_ns = 0;  // a smaller rise than this is within any limit
  // If set, a quantile with too little data makes the general limit undecided. Otherwise it is
  // skipped.
  bool needs_every_quantile = false;
  GateOutcome if_undecided = GateOutcome::kUndecided;  // for the exit status
};

// Returns `quantiles`, together with any others that have a limit of their own in `gate`.
std::vector<Quantile> with_gated_quantiles(std::vector<Quantile> quantiles, const Gate& gate);

struct GateCheck {
  std::string comparison;
  std::string quantile;
  double limit_ratio = 0;
  GateOutcome outcome = GateOutcome::kUndecided;
};

struct GateResult {
  GateOutcome outcome = GateOutcome::kUndecided;
  std::string reason;
  int exit_status = 0;
  std::vector<GateCheck> checks;
};

// `obstacles` are the caller's own reasons why it must not pass, such as calls left out.
GateResult judge_gate(const Gate& gate, const std::vector<Comparison>& comparisons,
                      const std::vector<std::string>& obstacles = {});

}  // namespace microflow
