// Reads the file that --fit-to names.
#pragma once

#include <string>

#include "base/progress.h"
#include "import/imported.h"

namespace microflow {

// Imports the single series of FILE or FILE:NAME as the target of a replay's fit. Fails if it shows
// too little of a distribution.
Distribution read_fit_target(const std::string& input, const ImportOptions& options,
                             Progress& progress);

}  // namespace microflow
