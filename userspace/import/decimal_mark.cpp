#include "import/decimal_mark.h"

#include "import/written_time.h"

namespace microflow {
namespace {

// If this many cells have exactly three digits after the mark, and none has one or two, the mark
// may well group thousands.
constexpr size_t kLeastGroupedCells = 10;

}  // namespace

std::optional<char> find_decimal_mark(const LineReader& lines, const std::vector<TableLine>& cells,
                                      char separator) {
  const TableLine* doubtful = nullptr;
  size_t doubtful_count = 0;
  size_t unmarked_count = 0;
  for (const TableLine& cell : cells) {
    const auto with_point = parse_written_time(cell.text, '.');
    const auto with_comma = parse_written_time(cell.text, ',');
    if (!with_point || !with_comma) return with_point ? '.' : ',';
    if (with_point->number == with_comma->number) {
      ++unmarked_count;
    } else if (doubtful_count++ == 0) {
      doubtful = &cell;
    }
  }
  if (doubtful == nullptr) return std::nullopt;
  // A mark that only some cells have, as in 987 beside 1,034, is unlikely to be a decimal mark.
  const bool looks_grouped = unmarked_count > 0 && doubtful_count >= kLeastGroupedCells;
  const bool has_comma = doubtful->text.find(',') != std::string::npos;
  // Spreadsheets use semicolons where the comma is decimal.
  if (!has_comma && !looks_grouped && separator != ';') return '.';
  if (has_comma && looks_grouped != (separator == ';')) return looks_grouped ? '.' : ',';
  lines.fail_at(doubtful->number,
                fmt::format("{} is ambiguous: its {} may be decimal, or may group thousands; give "
                            "--decimal point or --decimal comma",
                            quoted_excerpt(doubtful->text), has_comma ? "comma" : "point"));
}

}  // namespace microflow
