// The command `snippet`: times a few instructions in the sandbox.
//
// They are far quicker than the timer, so N copies and 2N copies are timed. The difference is the
// time of N, without that of the timer, the call or the set-up.
#pragma once

#include <optional>
#include <string>

#include "measure/conditions.h"
#include "model/results/snippet_result.h"

namespace microflow {

struct SnippetOptions {
  std::string text;
  std::string file;  // in place of `text`
  std::string setup;
  Conditions conditions;
  std::optional<int> cpu;
};

SnippetResult time_snippet(const SnippetOptions& options);

}  // namespace microflow
