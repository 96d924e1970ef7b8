#pragma once

#include <optional>
#include <string>

#include "import/imported.h"
#include "recording/diff_result.h"

namespace microflow {

struct DiffOptions {
  std::string a;  // FILE or FILE:PART
  std::string b;
  std::string function;  // empty for all
  ImportOptions import;
  ComparisonOptions comparison;
  std::optional<double> drift;  // between two replays, in place of the usual allowance
  std::optional<Gate> gate;
  bool wants_curves = false;
};

DiffResult diff(DiffOptions options);

}  // namespace microflow
