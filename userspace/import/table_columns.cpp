#include "import/table_columns.h"

#include <algorithm>

#include "base/text.h"
#include "import/written_time.h"

namespace microflow {
namespace {

constexpr size_t kMostColumnsShown = 12;

// In these lists every word has a space on both sides, so that a search matches whole words.
constexpr std::string_view kLatencyWords =
    " latency latencies lat duration dur elapsed rtt delay took runtime response ";
constexpr std::string_view kOtherWords =
    " timestamp ts start started end date epoch unix id index idx row run iteration iter seq pid "
    "tid thread cpu count weight size bytes status code per ops rate throughput ";

enum class Likeness : uint8_t { kNone, kNumbers, kTime, kLatency, kJustLatency };

bool has_word(std::string_view title, std::string_view list) {
  return std::ranges::any_of(words_of_title(title), [&](const std::string& word) {
    return list.find(" " + word + " ") != std::string_view::npos;
  });
}

Likeness likeness_of(const TableColumn& column) {
  if (!column.is_numeric()) return Likeness::kNone;
  std::vector<std::string> words = words_of_title(column.title);
  std::erase_if(words, [](const std::string& word) { return find_time_unit(word).has_value(); });
  if (words.size() == 1 && words.front() == "latency") return Likeness::kJustLatency;
  if (has_word(column.title, kLatencyWords) && !column.always_rises()) return Likeness::kLatency;
  if (has_word(column.title, kOtherWords) || column.always_rises()) return Likeness::kNone;
  if (column.has_units || unit_in_title(column.title) || has_word(column.title, " time "))
    return Likeness::kTime;
  return Likeness::kNumbers;
}

std::optional<size_t> column_titled(const std::vector<TableColumn>& columns,
                                    std::string_view title) {
  const std::vector<std::string> words = words_of_title(title);
  for (size_t index = 0; index < columns.size() && !words.empty(); ++index) {
    if (words_of_title(columns[index].title) == words) return index;
  }
  return std::nullopt;
}

std::optional<size_t> column_called(const std::vector<TableColumn>& columns,
                                    const std::string& name) {
  if (const auto index = column_titled(columns, name)) return index;
  const uint64_t number = parse_unsigned(name).value_or(0);
  if (number >= 1 && number <= columns.size()) return number - 1;
  return std::nullopt;
}

std::string numeric_columns_in_words(const std::vector<TableColumn>& columns) {
  std::vector<std::string> names;
  for (size_t index = 0; index < columns.size() && names.size() < kMostColumnsShown; ++index) {
    if (!columns[index].is_numeric()) continue;
    const std::string& title = columns[index].title;
    names.push_back(title.empty() ? std::to_string(index + 1) : quoted_excerpt(title));
  }
  return join(names, ", ");
}

size_t likeliest_column(const std::string& path, const std::vector<TableColumn>& columns) {
  const auto is_counts = [](const TableColumn& column) {
    return has_word(column.title, " count counts frequency freq percentile totalcount ");
  };
  if (std::ranges::count_if(columns, &TableColumn::is_numeric) == 1) {
    const auto only = std::ranges::find_if(columns, &TableColumn::is_numeric);
    if (has_word(only->title, kOtherWords) && !has_word(only->title, kLatencyWords) &&
        !unit_in_title(only->title))
      fail("{} has only {}, which is not a latency; if it is, give --column", path,
           quoted_excerpt(only->title));
    return only - columns.begin();
  }
  if (std::ranges::any_of(columns, is_counts) &&
      std::ranges::any_of(columns, [&](const TableColumn& column) {
        return column.always_rises() && !has_word(column.title, kOtherWords);
      })) {
    fail("{} looks like a histogram, not a row for each call; if it is not, give --column", path);
  }
  std::vector<Likeness> likenesses(columns.size());
  std::ranges::transform(columns, likenesses.begin(), likeness_of);
  const auto best = std::ranges::max_element(likenesses);
  if (*best == Likeness::kNone || std::ranges::count(likenesses, *best) > 1) {
    fail("{} has numbers in columns {}, and it is ambiguous which is the latency; give --column",
         path, numeric_columns_in_words(columns));
  }
  return best - likenesses.begin();
}

}  // namespace

void TableColumn::observe(std::string_view cell) {
  ++cells;
  if (cell.empty()) return;
  ++filled;
  auto time = parse_written_time(cell, '.');
  if (!time) time = parse_written_time(cell, ',');
  if (!time) return;
  if (numbers++ > 0 && time->number > latest) ++rises;
  latest = time->number;
  has_units |= time->unit.has_value();
}

bool names_a_time(std::string_view title) {
  return has_word(title, kLatencyWords) || has_word(title, " time ") || unit_in_title(title);
}

void choose_columns(const std::string& path, const std::vector<TableColumn>& columns,
                    const std::string& part, const ImportOptions& options, TableLayout& layout) {
  for (const char* title : {"function", "benchmark", "scenario"}) {
    if (const auto index = column_titled(columns, title)) layout.name_columns.push_back(*index);
  }
  layout.run_column = column_titled(columns, "run");
  if (!layout.run_column) layout.run_column = column_titled(columns, "run_id");
  layout.weight_column = column_titled(columns, "weight");

  // If the rows have names, FILE:PART selects rows. Otherwise it selects a column.
  layout.is_named_by_part = !part.empty() && layout.name_columns.empty();
  const std::string& name = layout.is_named_by_part ? part : options.column;
  const auto named = column_called(columns, name);
  if (!name.empty() && !named && (layout.is_named_by_part || columns.size() > 1))
    fail("{} has no column '{}'; it has numbers in {}", path, name,
         numeric_columns_in_words(columns));
  layout.column = named ? *named : likeliest_column(path, columns);
  layout.title = columns[layout.column].title;
  if (layout.title == "latency_ns") layout.raw_column = column_titled(columns, "raw_latency_ns");
  std::erase(layout.name_columns, layout.column);
  if (layout.weight_column == layout.column) layout.weight_column.reset();
  if (layout.run_column == layout.column) layout.run_column.reset();
}

}  // namespace microflow
