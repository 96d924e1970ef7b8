// `--set ARG=SPEC`.
#pragma once

#include <string>
#include <vector>

#include "measure/value_spec.h"
#include "replay/memory/subject.h"

namespace microflow {

// Replaces the subjects by edited ones, repeating calls if there are more values than calls.
void edit_arguments(const Function& function, const std::vector<std::string>& settings,
                    std::vector<Subject>& subjects);

}  // namespace microflow
