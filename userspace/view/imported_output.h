// The output of `report` for a file from another tool, as text, JSON and HTML.
#pragma once

#include <string>
#include <vector>

#include "import/imported.h"

namespace microflow {

std::string imported_text(const Imported& imported, const std::vector<Quantile>& quantiles);
std::string imported_json(const Imported& imported, const std::vector<Quantile>& quantiles);
std::string imported_html(const Imported& imported, const std::vector<Quantile>& quantiles);

}  // namespace microflow
