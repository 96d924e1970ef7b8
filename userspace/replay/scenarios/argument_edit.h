// `--set ARG=SPEC`, and the arguments that `--cache` names.
#pragma once

#include <string>
#include <vector>

#include "replay/subject.h"
#include "replay/value_spec.h"

namespace microflow {

// By its name, or as arg0, arg1 and so on. Without types, those are the six registers.
std::optional<Parameter> find_parameter(const Function& function, const std::string& name);
std::string parameter_names(const Function& function);

// Replaces the subjects by edited ones, repeating calls if there are more values than calls.
void edit_arguments(const Function& function, const std::vector<std::string>& settings,
                    std::vector<Subject>& subjects);

}  // namespace microflow
