#include "view/table.h"

#include <algorithm>

#include "base/text.h"

namespace microflow {

void Table::add_row(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.push_back(printable(cell));
}

std::string Table::render(size_t indent) const {
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent, ' ');
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - display_width(row[i]), ' ');
      const bool is_left = alignment_[std::min(i, alignment_.size() - 1)] == 'l';
      line += (is_left ? row[i] + padding : padding + row[i]) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

std::string shortened(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  size_t end = 0;
  for (size_t kept = 0; (text[end] & 0xc0) == 0x80 || ++kept < width;) ++end;
  return std::string(text.substr(0, end)) + "…";
}

std::string paragraph(std::string_view text, size_t first_indent, size_t indent) {
  constexpr size_t kWidth = 100;
  const std::string safe = printable(text);
  std::string lines(first_indent, ' ');
  size_t column = first_indent;
  bool is_first = true;
  for (const std::string_view word : split(safe, ' ')) {
    if (!is_first && column + 1 + display_width(word) > kWidth) {
      lines += '\n' + std::string(indent, ' ');
      column = indent;
    } else if (!is_first) {
      lines += ' ';
      ++column;
    }
    is_first = false;
    lines += word;
    column += display_width(word);
  }
  return lines + '\n';
}

}  // namespace microflow
