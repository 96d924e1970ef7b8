// Lays out a table for a terminal.
#pragma once

#include <string>
#include <vector>

#include "view/wrap.h"

namespace microflow {

// If a table is too wide for the terminal, its left-aligned columns wrap. If that is not enough, a
// last column of remarks moves out of it, and then the table is cut into several.
class Table {
 public:
  // `alignment` has one letter for each column, 'l' or 'r'. Further columns use the last letter.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  // Cells may hold untrusted text, which is escaped.
  void add_row(const std::vector<std::string>& cells);
  std::string render(size_t indent = 2) const;

 private:
  struct Column {
    size_t index = 0;
    bool is_left = false;
    size_t width = 0;
    size_t least_width = 0;
  };
  using Columns = std::vector<Column>;

  Columns measure() const;
  static bool narrow(Columns& columns, size_t room);
  static std::string render_row(const std::vector<std::string>& row, const Columns& columns,
                                size_t indent);
  std::string render_with_remarks(const Columns& columns, size_t indent) const;
  std::string render_in_parts(const Columns& columns, size_t indent, size_t room) const;

  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace microflow
