// Lays out tables and wrapped paragraphs for a terminal.
#pragma once

#include <string>
#include <vector>

namespace microflow {

class Table {
 public:
  // `alignment` has one letter for each column, 'l' or 'r'. Further columns use the last letter.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  // Cells may hold untrusted text, which is escaped.
  void add_row(const std::vector<std::string>& cells);
  std::string render(size_t indent = 2) const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

// Cuts a long name or line of source to `width` columns, and marks the cut.
std::string shortened(std::string_view text, size_t width = 60);

// Escapes `text` and wraps it at 100 columns. The first line is indented by `first_indent`, and the
// others by `indent`.
std::string paragraph(std::string_view text, size_t first_indent = 2, size_t indent = 4);

}  // namespace microflow
