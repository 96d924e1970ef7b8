#pragma once

#include <string>
#include <vector>

namespace microflow {

class Table {
 public:
  // One letter for each column, 'l' or 'r'. Further columns are like the last.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  // Cells may hold anyone's text.
  void add_row(const std::vector<std::string>& cells);
  std::string render(size_t indent = 2) const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

// Anyone's text as lines of at most 100 columns, indented; the first by `first_indent`.
std::string paragraph(std::string_view text, size_t first_indent = 2, size_t indent = 4);

}  // namespace microflow
