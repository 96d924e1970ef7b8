// Decides which column of a table holds the latency, and which hold names, runs and weights.
//
// A column is taken for the latencies of single calls only if nothing else is plausible. Otherwise
// the table is refused, with the choices.
#pragma once

#include <string>
#include <vector>

#include "import/table_layout.h"

namespace microflow {

struct TableColumn {
  void observe(std::string_view cell);
  bool is_numeric() const { return is_known_numeric || 2 * numbers > filled; }
  bool is_always_filled() const { return filled == cells; }
  // True for columns such as row numbers and timestamps, and for constants.
  bool never_falls() const { return numbers > 4 && falls == 0; }

  std::string title;
  bool is_known_numeric = false;
  size_t cells = 0;
  size_t filled = 0;
  size_t numbers = 0;
  size_t zeros = 0;
  size_t rises = 0;
  size_t falls = 0;
  size_t percentiles = 0;  // such as "99%" and "p99"
  size_t lone_units = 0;
  double latest = 0;
  bool has_units = false;
};

bool names_a_time(std::string_view title);

void choose_columns(const std::string& path, const std::vector<TableColumn>& columns,
                    const std::string& part, const ImportOptions& options, TableLayout& layout);

}  // namespace microflow
