// Decides which column of a table holds the latency, and which hold names, runs and weights.
#pragma once

#include <string>
#include <vector>

#include "import/table_layout.h"

namespace microflow {

struct TableColumn {
  void observe(std::string_view cell);
  bool is_numeric() const { return is_known_numeric || 2 * numbers > filled; }
  bool is_always_filled() const { return filled == cells; }
  // True for columns such as row numbers and timestamps.
  bool always_rises() const { return numbers > 4 && rises + 1 == numbers; }

  std::string title;
  bool is_known_numeric = false;
  size_t cells = 0;
  size_t filled = 0;
  size_t numbers = 0;
  size_t rises = 0;
  double latest = 0;
  bool has_units = false;
};

bool names_a_time(std::string_view title);

void choose_columns(const std::string& path, const std::vector<TableColumn>& columns,
                    const std::string& part, const ImportOptions& options, TableLayout& layout);

}  // namespace microflow
