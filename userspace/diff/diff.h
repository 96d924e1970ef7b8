// The `diff` command loads two sets of latencies, pairs their series and compares each pair.
#pragma once

#include <optional>
#include <string>

#include "import/imported.h"
#include "model/results/diff_result.h"

namespace microflow {

struct DiffOptions {
  std::string a;  // FILE or FILE:PART
  std::string b;
  std::string function;  // empty for all
  ImportOptions import;
  ComparisonOptions comparison;
  // The expected drift between two replays; replaces the default allowance.
  std::optional<double> drift;
  std::optional<Gate> gate;
  bool wants_curves = false;
};

DiffResult diff(DiffOptions options);

}  // namespace microflow
