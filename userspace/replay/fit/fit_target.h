// Chooses the latencies that a fit aims at. They must be those of the calls that are replayed.
// Fitting the quick calls to a distribution that includes slower ones would invent cache misses.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/summary.h"
#include "replay/fit/fit.h"

namespace microflow {

struct FitTarget : FitAim {
  double replayed_share = 1;  // of production's calls, as the captured ones tell
  // Whether `latency` is of the replayed calls alone, and not of all that production timed.
  bool is_partial = false;
  Profile profile;  // empty unless it is mostly of calls like those that are replayed
  std::optional<std::string> obstacle;  // why there can be no fit
};

// `replayed` are among `production.calls`, and `application` comes from --fit-to.
FitTarget choose_fit_target(const FunctionSummary& production,
                            const std::optional<Distribution>& application,
                            const std::set<RowId>& replayed);

}  // namespace microflow
