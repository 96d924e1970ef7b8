// The output of `list`, `record --dry-run` and `doctor`, as text and as JSON.
#pragma once

#include <string>
#include <vector>

#include "model/results/survey.h"

namespace microflow {

std::string list_text(const Survey& survey);
std::string dry_run_text(const Survey& survey);
std::string survey_json(const Survey& survey);

const char* name_of(Finding::State state);
std::string findings_text(const std::vector<Finding>& findings);
std::string findings_json(const std::vector<Finding>& findings);

}  // namespace microflow
