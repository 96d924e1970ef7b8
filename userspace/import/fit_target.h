#pragma once

#include <string>

#include "base/progress.h"
#include "import/imported.h"

namespace microflow {

// The one series of FILE or FILE:NAME, if it shows enough of a distribution to fit a replay to.
Distribution read_fit_target(const std::string& input, const ImportOptions& options,
                             Progress& progress);

}  // namespace microflow
