// The `diff` command loads two sets of latencies, pairs their series and compares each pair.
#pragma once

#include <optional>
#include <string>

#include "import/imported.h"
#include "model/results/diff_result.h"
#include "recording/collection.h"

namespace microflow {

struct DiffOptions {
  // Two inputs, each FILE, FILE:PART, a folder or a glob. With a label, any number that make one.
  Selection selection;
  std::string baseline;  // the label's values for A and B; empty to let `diff` choose
  std::string candidate;
  std::string function;  // empty for all
  ImportOptions import;
  ComparisonOptions comparison;
  // The expected drift between two replays; replaces the default allowance.
  std::optional<double> drift;
  std::optional<Gate> gate;
  bool wants_curves = false;
};

DiffResult diff(DiffOptions options, Progress& progress);

}  // namespace microflow
