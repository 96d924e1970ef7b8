// Which of a table's columns is the latency, and what the others say about it.
#pragma once

#include <string>
#include <vector>

#include "import/table_layout.h"

namespace microflow {

struct TableColumn {
  void observe(std::string_view cell);
  bool is_numeric() const { return is_known_numeric || 2 * numbers > filled; }
  bool is_always_filled() const { return filled == cells; }
  // As row numbers and timestamps do.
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
