// Works out from a table's first rows how it is written. Where two readings are plausible and
// would give different numbers, it fails and names both.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/imported.h"
#include "import/line_reader.h"

namespace microflow {

struct TableLine {
  uint64_t number = 0;
  std::string text;
};

struct TableLayout {
  // The separator of a table with one column. A space as the separator matches any run of blanks.
  static constexpr char kNoSeparator = '\n';

  char separator = kNoSeparator;
  size_t first_row = 0;  // the index of the first row of values in `head`
  size_t width = 1;
  std::string header;
  std::string title;  // of the latency column
  size_t column = 0;
  bool is_named_by_part = false;
  std::optional<TimeUnit> unit;
  std::optional<char> decimal_mark;  // nothing if no row has shown it
  // The columns that name a row's series, such as function and scenario.
  std::vector<size_t> name_columns;
  std::optional<size_t> run_column;
  std::optional<size_t> weight_column;
  // raw_latency_ns from `export`, which has a value for every timed call.
  std::optional<size_t> raw_column;
  std::optional<size_t> unit_column;
  // If there is one, a row has the total time of that many calls.
  std::optional<size_t> iterations_column;
  bool has_means = false;
  std::string wanted_ending;  // rows whose name ends otherwise are passed over
  const char* format = "table";
};

// Splits a line into cells, with their padding and quotes removed.
void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells);
bool is_blank_row(std::string_view line);
bool is_comment_row(std::string_view line);

// `head` holds the table's first rows, without the blank ones. `part` may name a column.
TableLayout find_table_layout(const LineReader& lines, const std::vector<TableLine>& head,
                              const std::string& part, const ImportOptions& options);

}  // namespace microflow
