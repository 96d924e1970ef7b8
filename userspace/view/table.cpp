#include "view/table.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace microflow {
namespace {

constexpr size_t kGap = 2;
// A column of text stays as wide as its longest word, within these bounds.
constexpr size_t kLeastTextWidth = 20;
constexpr size_t kLongestWholeWord = 32;

}  // namespace

void Table::add_row(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.push_back(printable(cell));
}

Table::Columns Table::measure() const {
  Columns columns;
  for (const auto& row : rows_) {
    for (size_t index = 0; index < row.size(); ++index) {
      if (index == columns.size())
        columns.push_back({index, alignment_[std::min(index, alignment_.size() - 1)] == 'l'});
      Column& column = columns[index];
      column.width = std::max(column.width, display_width(row[index]));
      for (const std::string_view word : split(row[index], ' '))
        column.least_width = std::max(column.least_width, display_width(word));
    }
  }
  for (Column& column : columns) {
    const size_t least = std::clamp(column.least_width, kLeastTextWidth, kLongestWholeWord);
    column.least_width = column.is_left ? std::min(column.width, least) : column.width;
  }
  return columns;
}

// Narrows the widest columns until all fit. Returns false, and changes nothing, if they cannot.
bool Table::narrow(Columns& columns, size_t room) {
  const auto total_with = [&](size_t most) {
    size_t total = 0;
    for (const Column& column : columns)
      total += std::clamp(most, column.least_width, column.width) + kGap;
    return total;
  };
  if (total_with(0) > room + kGap) return false;
  size_t most = room;
  while (total_with(most) > room + kGap) --most;
  for (Column& column : columns) column.width = std::clamp(most, column.least_width, column.width);
  return true;
}

std::string Table::render_row(const std::vector<std::string>& row, const Columns& columns,
                              size_t indent) {
  std::vector<std::string> lines(1);
  size_t start = indent;
  for (const auto& [index, is_left, width, least_width] : columns) {
    if (index >= row.size()) break;
    const std::vector<std::string> parts = wrap_words(row[index], width, width);
    lines.resize(std::max(lines.size(), parts.size()));
    for (size_t line = 0; line < parts.size(); ++line) {
      const size_t column = start + (is_left ? 0 : width - display_width(parts[line]));
      lines[line] += std::string(column - display_width(lines[line]), ' ') + parts[line];
    }
    start += width + kGap;
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return join(lines, "\n") + '\n';
}

// Each part has the first column, and as many of the others as fit.
std::string Table::render_in_parts(const Columns& columns, size_t indent, size_t room) const {
  std::vector<std::string> parts;
  for (size_t next = 1; next < columns.size();) {
    Columns part = {columns.front(), columns[next++]};
    for (; next < columns.size(); ++next) {
      Columns more = part;
      more.push_back(columns[next]);
      if (!narrow(more, room)) break;
      part.push_back(columns[next]);
    }
    narrow(part, room);
    std::string& text = parts.emplace_back();
    for (const auto& row : rows_) text += render_row(row, part, indent);
  }
  return join(parts, "\n");
}

// Remarks on labelled rows follow the table, so that its numbers stay together.
std::string Table::render_with_remarks(const Columns& columns, size_t indent) const {
  std::string text;
  std::string legend;
  for (const auto& row : rows_) {
    text += render_row(row, columns, indent);
    if (row.size() <= columns.size() || row.back().empty()) continue;
    if (columns.front().is_left && !row.front().empty()) {
      legend +=
          paragraph(std::string(trim(row.front())) + ": " + row.back(), indent + 2, indent + 4);
    } else {
      text += paragraph(row.back(), indent + 4, indent + 4);
    }
  }
  return text + legend;
}

std::string Table::render(size_t indent) const {
  Columns columns = measure();
  if (const auto width = terminal_width(STDOUT_FILENO); width && columns.size() > 1) {
    const Column last = columns.back();
    Columns others(columns.begin(), columns.end() - 1);
    const bool fits = narrow(columns, *width - indent);
    const bool is_cramped = 2 * columns.back().width < std::min(last.width * 2 / 3, *width);
    if (last.is_left && (!fits || is_cramped) && narrow(others, *width - indent))
      return render_with_remarks(others, indent);
    if (!fits) return render_in_parts(columns, indent, *width - indent);
  }
  std::string text;
  for (const auto& row : rows_) text += render_row(row, columns, indent);
  return text;
}

}  // namespace microflow
