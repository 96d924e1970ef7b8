#pragma once

#include <optional>
#include <vector>

#include "import/table_layout.h"

namespace microflow {

// A point or a comma, from the cells of one column. Nothing if none has either. Fails where it
// cannot tell 1,234 from 1.234.
std::optional<char> find_decimal_mark(const LineReader& lines, const std::vector<TableLine>& cells,
                                      char separator);

}  // namespace microflow
