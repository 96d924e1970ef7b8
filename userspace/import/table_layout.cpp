#include "import/table_layout.h"

#include <algorithm>

#include "base/text.h"
#include "import/decimal_mark.h"
#include "import/table_columns.h"
#include "import/written_time.h"

namespace microflow {
namespace {

using Cells = std::vector<std::string_view>;

constexpr size_t kMostColumns = 1000;

bool is_time(std::string_view cell) {
  return parse_written_time(cell, '.') || parse_written_time(cell, ',');
}

Cells cells_of(std::string_view line, char separator) {
  Cells cells;
  split_cells(line, separator, cells);
  return cells;
}

// The later rows of `head`, which should hold values even if the table has many title rows.
std::vector<const TableLine*> body_of(const std::vector<TableLine>& head) {
  std::vector<const TableLine*> rows;
  for (const TableLine& line : head) {
    if (!is_comment_row(line.text)) rows.push_back(&line);
  }
  rows.erase(rows.begin(), rows.begin() + std::min<ptrdiff_t>(std::ssize(rows) / 2, 20));
  return rows;
}

bool starts_with_row_numbers(const std::vector<const TableLine*>& body, char separator) {
  std::optional<uint64_t> previous;
  for (const TableLine* line : body) {
    const auto number = parse_unsigned(cells_of(line->text, separator).front());
    if (!number || (previous && *number != *previous + 1)) return false;
    previous = number;
  }
  return body.size() > 2;
}

// Decides whether `separator` divides columns in rows such as "12,5" or "1 234", which could also
// be one number each. Fails if that is ambiguous.
bool splits_numbers(const LineReader& lines, const std::vector<TableLine>& head,
                    const std::vector<const TableLine*>& body, char separator,
                    const ImportOptions& options) {
  const auto width_of = [&](const TableLine* line) {
    return cells_of(line->text, separator).size();
  };
  const size_t width = width_of(body.front());
  if (std::ranges::any_of(body, [&](const TableLine* line) { return width_of(line) != width; }))
    return false;
  if (starts_with_row_numbers(body, separator)) return true;
  const auto first = std::ranges::find_if(head, is_time, &TableLine::text);
  if (first != head.begin()) {
    const Cells titles = cells_of(std::prev(first)->text, separator);
    return titles.size() == width && (separator == ',' || !unit_in_title(titles.back()) ||
                                      words_of_title(titles.back()).size() > 1);
  }
  const auto is_padded = [&](const TableLine* line) {
    const std::string_view last = cells_of(line->text, separator).back();
    return last.size() > 1 && last.front() == '0' && last[1] != '.';
  };
  if (separator == ' ' || options.decimal_mark || std::ranges::any_of(body, is_padded))
    return false;
  if (!options.column.empty()) return true;
  lines.fail_at(body.front()->number,
                quoted_excerpt(body.front()->text) +
                    " may be one number or several columns; add a header row, or give --decimal "
                    "or --column");
}

char find_separator(const LineReader& lines, const std::vector<TableLine>& head,
                    const std::vector<const TableLine*>& body, const ImportOptions& options) {
  const auto most = [&](const auto& holds) {
    return 2 * static_cast<size_t>(std::ranges::count_if(body, holds)) > body.size();
  };
  const bool is_one_column = most([](const TableLine* line) {
    return is_time(cells_of(line->text, TableLayout::kNoSeparator).front());
  });
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    if (!most([&](const TableLine* line) { return cells_of(line->text, separator).size() > 1; }))
      continue;
    // A mark that sets no number apart is a part of some name.
    const bool frees_a_number = std::ranges::any_of(body, [&](const TableLine* line) {
      return std::ranges::any_of(cells_of(line->text, separator), is_time);
    });
    if (!frees_a_number) continue;
    if (!is_one_column) return separator;
    if (separator == '\t') {
      // If the first row has tabs, this is a table whose other columns are empty.
      if (trim(head.front().text).find('\t') != std::string_view::npos) return separator;
      continue;
    }
    if (!most(
            [&](const TableLine* line) { return is_time(cells_of(line->text, separator).back()); }))
      continue;
    if (splits_numbers(lines, head, body, separator, options)) return separator;
  }
  return TableLayout::kNoSeparator;
}

std::vector<TableColumn> survey_columns(const std::vector<const TableLine*>& body, char separator) {
  size_t width = 0;
  for (const TableLine* line : body)
    width = std::max(width, cells_of(line->text, separator).size());
  std::vector<TableColumn> columns(std::min(width, kMostColumns));
  for (const TableLine* line : body) {
    const Cells cells = cells_of(line->text, separator);
    for (size_t index = 0; index < columns.size(); ++index)
      columns[index].observe(index < cells.size() ? cells[index] : "");
  }
  return columns;
}

// Whether the cell is a placeholder for a missing value, or a mistyped number. Such a cell must not
// be mistaken for a title.
bool is_spoilt_value(std::string_view cell) {
  constexpr std::string_view kStandIns =
      " nan na n a inf infinity null none nil error err timeout failed missing ";
  const std::vector<std::string> words = words_of_title(cell);
  const auto is_stand_in = [&](const std::string& word) {
    return kStandIns.find(" " + word + " ") != std::string_view::npos;
  };
  const bool is_sheet_error = cell.starts_with('#') && cell.find_first_of("!?") == cell.size() - 1;
  const bool is_mistyped = cell.find_first_of("0123456789") < 2 &&
                           cell.find_first_of("-+.<>~0123456789") == 0 &&
                           cell.find_first_of(" -/:", 1) == std::string_view::npos;
  return is_sheet_error || is_mistyped ||
         (cell.size() > 1 && !words.empty() && std::ranges::all_of(words, is_stand_in));
}

// Under a header, a row with a number in it is a bad value, and not a second header.
bool is_bad_first_row(const Cells& above, const Cells& row,
                      const std::vector<TableColumn>& columns) {
  constexpr std::string_view kWideDigit = "\xef\xbc";
  if (above.size() != row.size()) return false;
  for (size_t index = 0; index < std::min(row.size(), columns.size()); ++index) {
    const bool has_number =
        row[index].starts_with(kWideDigit) || std::ranges::any_of(split(row[index], ' '), is_time);
    if (columns[index].is_numeric() && has_number && (row.size() > 1 || names_a_time(above[index])))
      return true;
  }
  return false;
}

// Whether every filled cell in a numeric column looks like a value. Titles may be numbers too, but
// not in all of those columns.
bool is_row_of_values(const Cells& cells, const std::vector<TableColumn>& columns) {
  bool has_number = false;
  for (size_t index = 0; index < columns.size(); ++index) {
    if (!columns[index].is_numeric()) continue;
    if (index >= cells.size() && columns[index].is_always_filled()) return false;
    if (index >= cells.size() || cells[index].empty()) continue;
    if (!is_time(cells[index]) && !is_spoilt_value(cells[index])) return false;
    has_number = true;
  }
  return has_number;
}

// How many of the last rows of `above` belong under the header, though their numbers are missing.
ptrdiff_t rows_without_values(std::span<const TableLine> above,
                              const std::vector<TableColumn>& columns, char separator) {
  for (auto row = above.rbegin(); row != above.rend(); ++row) {
    const Cells cells = cells_of(row->text, separator);
    if (cells.size() != columns.size()) break;
    for (size_t index = 0; index < cells.size(); ++index) {
      if (columns[index].is_numeric() && !cells[index].empty()) return row - above.rbegin();
    }
  }
  return 0;
}

// A tool's report may end in a few rows that look like a table.
void refuse_report(const LineReader& lines, const std::vector<TableLine>& head, size_t first_row,
                   const ImportOptions& options) {
  constexpr size_t kMostTitleRows = 5;
  size_t text_rows = 0;
  for (const TableLine& line : std::span(head).first(first_row)) {
    text_rows += is_comment_row(line.text) ? 0 : 1;
    for (const std::string& word : words_of_title(line.text)) {
      if (options.column.empty() && (word == "histogram" || word == "percentiles"))
        lines.fail_at(
            line.number,
            fmt::format(
                "it speaks of a summary, '{}'; if the rows below are single calls, give --column",
                word));
    }
  }
  if (text_rows > kMostTitleRows && text_rows > head.size() - first_row)
    fail("{} is mostly text, and not a table with a row for each call", lines.name());
}

std::string_view without_hash(std::string_view line) {
  return trim(line.substr(std::min(line.find_first_not_of("# "), line.size())));
}

// Takes the titles from the row above the values. If that holds only units, the row above it is
// used too.
void read_titles(const std::vector<TableLine>& head, TableLayout& layout,
                 std::vector<TableColumn>& columns) {
  for (size_t row = layout.first_row; row-- > 0;) {
    const std::string_view line = head[row].text;
    if (line.find_first_not_of("-=+|: \t") == std::string_view::npos) continue;
    const bool is_comment = is_comment_row(line);
    const Cells cells = cells_of(is_comment ? without_hash(line) : line, layout.separator);
    // A remark above the values is not their header.
    if (is_comment && row > 0 && !is_comment_row(head[row - 1].text)) continue;
    if (layout.separator == ' ' && cells.size() != columns.size()) return;
    if (!is_comment) layout.header = line;
    bool holds_only_units = true;
    for (size_t index = 0; index < std::min(cells.size(), columns.size()); ++index) {
      std::string& title = columns[index].title;
      title = std::string(trim(fmt::format("{} {}", cells[index], title)));
      const std::vector<std::string> words = words_of_title(cells[index]);
      holds_only_units &= words.empty() || (words.size() == 1 && find_time_unit(words.front()));
    }
    if (!holds_only_units) return;
  }
}

// Finds a unit in the lines above the values. It accepts "(ms)" or "in microseconds", but not "US
// East" or "60 seconds".
std::optional<TimeUnit> unit_in_preamble(const std::vector<TableLine>& head, size_t first_row) {
  for (size_t row = first_row; row-- > 0;) {
    const std::string& line = head[row].text;
    const std::vector<std::string> words = words_of_title(line);
    for (size_t index = 1; index < words.size(); ++index) {
      const std::string& word = words[index];
      const std::string& before = words[index - 1];
      const bool is_announced = before == "unit" || before == "units" ||
                                (before == "in" && line.find("in " + word) != std::string::npos) ||
                                line.ends_with("_" + word) ||
                                line.find("(" + word + ")") != std::string::npos ||
                                line.find("[" + word + "]") != std::string::npos;
      if (const auto unit = find_time_unit(word); unit && is_announced) return unit;
    }
  }
  return std::nullopt;
}

}  // namespace

void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  const auto is_padding = [&](char letter) {
    return letter == ' ' || (letter == '\t' && separator != '\t');
  };
  for (size_t start = 0; start <= line.size();) {
    while (start < line.size() && is_padding(line[start])) ++start;
    if (separator == ' ' && start == line.size() && !cells.empty()) return;
    size_t end = start;
    for (bool is_quoted = line.substr(start).starts_with('"'); is_quoted;) {
      end = std::min(line.find('"', end + 1), line.size() - 1) + 1;
      is_quoted = line.substr(end).starts_with('"');
    }
    if (separator == TableLayout::kNoSeparator) end = line.size();
    while (end < line.size() && line[end] != separator && (separator != ' ' || line[end] != '\t'))
      ++end;
    std::string_view cell = trim(line.substr(start, end - start));
    if (cell.starts_with("=\"")) cell.remove_prefix(1);
    if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"')
      cell = trim(cell.substr(1, cell.size() - 2));
    cells.push_back(cell);
    start = end + 1;
  }
}

bool is_blank_row(std::string_view line) {
  return line.find_first_not_of(" \t\r,;|\"\x1a") == std::string_view::npos;
}

// Not every line that starts with # is a comment: spreadsheets write errors such as #DIV/0!.
bool is_comment_row(std::string_view line) {
  return line == "#" || line.starts_with("# ") || line.starts_with("```");
}

TableLayout find_table_layout(const LineReader& lines, const std::vector<TableLine>& head,
                              const std::string& part, const ImportOptions& options) {
  const std::vector<const TableLine*> body = body_of(head);
  if (body.empty()) fail("{} has 0 values", lines.name());
  TableLayout layout{.separator = find_separator(lines, head, body, options)};
  std::vector<TableColumn> columns = survey_columns(body, layout.separator);
  // Treat a lone column as numeric, so that a bad value is reported later, with its line number.
  if (columns.size() == 1) columns.front().is_known_numeric = true;
  auto first = std::ranges::find_if(head, [&](const TableLine& line) {
    return !is_comment_row(line.text) &&
           is_row_of_values(cells_of(line.text, layout.separator), columns);
  });
  if (first == head.end()) {
    fail(
        "{} is not a recording, and has 0 values in any format that can be imported; line {} is {}",
        lines.name(), body.front()->number, quoted_excerpt(body.front()->text));
  }
  if (head.size() == 1 && columns.size() > 2)
    fail("{} is not a recording, and has a single row; put each latency on a line", lines.name());
  if (first - head.begin() >= 2 && !is_comment_row(first[-1].text) &&
      is_bad_first_row(cells_of(first[-2].text, layout.separator),
                       cells_of(first[-1].text, layout.separator), columns)) {
    --first;
  }
  first -= rows_without_values(std::span(head.begin(), first), columns, layout.separator);
  layout.first_row = first - head.begin();
  refuse_report(lines, head, layout.first_row, options);
  layout.width = columns.size();
  read_titles(head, layout, columns);
  if (layout.separator == ',' && cells_of(layout.header, ',').size() > 1)
    layout.width = cells_of(layout.header, ',').size();
  choose_columns(lines.name(), columns, part, options, layout);
  if (!layout.unit) layout.unit = unit_in_preamble(head, layout.first_row);
  const bool has_unit =
      layout.unit || options.unit || layout.unit_column || columns[layout.column].has_units;
  const bool follows_text = std::any_of(
      head.begin(), first, [](const TableLine& line) { return !is_comment_row(line.text); });
  if (!has_unit && follows_text && columns.size() > 2 && layout.title.empty() && !layout.has_means)
    fail(
        "{} is a tool's output that does not say what column {} is in; if it has a latency for "
        "each call, give --unit",
        lines.name(), layout.column + 1);

  std::vector<TableLine> values;
  for (auto line = first; line != head.end(); ++line) {
    const Cells cells = cells_of(line->text, layout.separator);
    if (layout.column < cells.size() && is_time(cells[layout.column]))
      values.push_back({line->number, std::string(cells[layout.column])});
  }
  layout.decimal_mark = options.decimal_mark ? options.decimal_mark
                                             : find_decimal_mark(lines, values, layout.separator);
  return layout;
}

}  // namespace microflow
