// Detects how a table writes its numbers.
#pragma once

#include <optional>
#include <vector>

#include "import/table_layout.h"

namespace microflow {

// Decides from the cells of one column whether the decimal mark is a point or a comma. Returns
// nullopt if no cell has either. Fails if it cannot tell whether a mark groups thousands.
std::optional<char> find_decimal_mark(const LineReader& lines, const std::vector<TableLine>& cells,
                                      char separator);

}  // namespace microflow
