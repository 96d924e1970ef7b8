#include "import/table_columns.h"

#include <algorithm>

#include "base/text.h"
#include "import/written_time.h"

namespace microflow {
namespace {

using Columns = std::vector<TableColumn>;

// In these lists every word has a space on both sides, so that a search matches whole words.
constexpr std::string_view kLatencyWords =
    " latency latencies lat duration dur elapsed rtt delay took runtime response ";
constexpr std::string_view kOtherWords =
    " timestamp stamp ts start started end date epoch unix id index idx row run iteration iter seq "
    "pid tid thread cpu count weight size bytes status code per ops rate throughput ";
constexpr std::string_view kMeanWords = " mean avg average ";
constexpr std::string_view kStatisticWords =
    " min minimum max maximum median stddev stdev std sd sum percentile ";
constexpr std::string_view kOtherUnits =
    " cycles cycle ticks tsc clocks jiffies mins minutes hours days cs ds fs instructions percent ";

bool is_in(const std::string& word, std::string_view list) {
  return list.find(" " + word + " ") != std::string_view::npos;
}

bool has_word(std::string_view title, std::string_view list) {
  return std::ranges::any_of(words_of_title(title),
                             [&](const std::string& word) { return is_in(word, list); });
}

// Whether the title is one word of the list, apart from a unit.
bool is_just(std::string_view title, std::string_view list) {
  std::vector<std::string> words = words_of_title(title);
  std::erase_if(words, [](const std::string& word) { return find_time_unit(word).has_value(); });
  return words.size() == 1 && is_in(words.front(), list);
}

// Such as "p99", "99%" and "99.9th".
bool is_percentile(std::string_view text) {
  const size_t size = text.size();
  if (text.starts_with('p') || text.starts_with('P')) text.remove_prefix(1);
  if (text.ends_with('%')) text.remove_suffix(1);
  if (text.ends_with("th")) text.remove_suffix(2);
  return text.size() < size && parse_written_time(text, '.');
}

bool names_a_statistic(std::string_view title) {
  return has_word(title, kStatisticWords) || is_percentile(title) ||
         std::ranges::any_of(words_of_title(title), is_percentile);
}

std::optional<size_t> column_titled(const Columns& columns, std::string_view title) {
  const std::vector<std::string> words = words_of_title(title);
  for (size_t index = 0; index < columns.size() && !words.empty(); ++index) {
    if (words_of_title(columns[index].title) == words) return index;
  }
  return std::nullopt;
}

std::vector<size_t> columns_titled(const Columns& columns,
                                   std::initializer_list<const char*> titles) {
  std::vector<size_t> found;
  for (const char* title : titles) {
    if (const auto index = column_titled(columns, title)) found.push_back(*index);
  }
  return found;
}

std::optional<size_t> column_called(const Columns& columns, const std::string& name) {
  if (const auto index = column_titled(columns, name)) return index;
  const uint64_t number = parse_unsigned(name).value_or(0);
  if (number >= 1 && number <= columns.size()) return number - 1;
  return std::nullopt;
}

template <typename Test>
std::vector<size_t> numeric_columns(const Columns& columns, Test test) {
  std::vector<size_t> found;
  for (size_t index = 0; index < columns.size(); ++index) {
    if (columns[index].is_numeric() && test(columns[index])) found.push_back(index);
  }
  return found;
}

std::vector<size_t> numeric_columns(const Columns& columns) {
  return numeric_columns(columns, [](const TableColumn&) { return true; });
}

std::string in_words(const Columns& columns, const std::vector<size_t>& chosen) {
  constexpr size_t kMostShown = 12;
  std::vector<std::string> names;
  for (const size_t index : std::span(chosen).first(std::min(chosen.size(), kMostShown))) {
    const std::string& title = columns[index].title;
    names.push_back(title.empty() ? std::to_string(index + 1) : quoted_excerpt(title));
  }
  return join(names, ", ");
}

// No choice of a column makes single calls of these.
void refuse_summaries(const std::string& path, const Columns& columns) {
  for (const TableColumn& column : columns) {
    if (is_just(column.title, " percentile percentiles quantile pct centile ") ||
        column.title == "Percentage served" ||
        (2 * column.percentiles > column.filled && &column == columns.data() &&
         column.filled < Latencies::kTimeBlocks))
      fail(
          "{} is a percentile table, which does not say how many calls it has; give a row for "
          "each call, or a histogram log",
          path);
    const bool counts_calls =
        is_just(column.title, " iterations iters repetitions loops ") ||
        (has_word(column.title, " iteration ") && has_word(column.title, " count "));
    if (column.is_numeric() && counts_calls)
      fail(
          "{} has a column {}, so each row is of many calls; give a row for each call, or the "
          "tool's JSON",
          path, quoted_excerpt(column.title));
  }
}

void refuse_histogram(const std::string& path, const Columns& columns, bool is_column_given,
                      const TableLayout& layout) {
  const auto counts = numeric_columns(columns, [](const TableColumn& column) {
    return is_just(column.title, " count counts frequency freq occurrences cumulative ") ||
           (column.title.empty() && 2 * column.zeros > column.numbers && column.rises > 0);
  });
  const auto edges = numeric_columns(columns, [](const TableColumn& column) {
    return column.falls == 0 && column.rises > 0 && !has_word(column.title, kOtherWords);
  });
  if (counts.empty() || edges.empty() || counts == edges) return;
  if (!is_column_given)
    fail("{} looks like a histogram, not a row for each call; if it is not, give --column", path);
  if (std::ranges::count(edges, layout.column) > 0)
    fail("{} is a histogram, and that column has its edges; give a row for each call", path);
}

bool is_time_like(const TableColumn& column) {
  return column.has_units || names_a_time(column.title);
}

bool could_be_latency(const TableColumn& column) {
  if (is_just(column.title, " latency ")) return true;
  return !column.never_falls() && !has_word(column.title, has_word(column.title, kLatencyWords)
                                                              ? " code size bytes status id "
                                                              : kOtherWords);
}

size_t only_plausible_column(const std::string& path, const Columns& columns) {
  const std::vector<size_t> numeric = numeric_columns(columns);
  if (numeric.size() == 1) {
    const std::string& title = columns[numeric.front()].title;
    if (has_word(title, kOtherWords) && !has_word(title, kLatencyWords) && !unit_in_title(title))
      fail("{} has only {}, which is not a latency; if it is, give --column", path,
           quoted_excerpt(title));
    return numeric.front();
  }
  // Beside a column that is named as a time, one such as "depth" is no rival.
  const bool has_times = !numeric_columns(columns, [](const TableColumn& column) {
                            return is_time_like(column) && !has_word(column.title, " time ") &&
                                   !has_word(column.title, kOtherWords);
                          }).empty();
  std::vector<size_t> plausible = numeric_columns(columns, [](const TableColumn& column) {
    return could_be_latency(column) && is_time_like(column);
  });
  if (plausible.empty() && !has_times) plausible = numeric_columns(columns, could_be_latency);
  if (plausible.size() == 1) return plausible.front();
  if (plausible.empty()) plausible = numeric;
  const bool lacks_unit = std::ranges::none_of(plausible, [&](size_t index) {
    return columns[index].has_units || unit_in_title(columns[index].title);
  });
  fail("{} has numbers in columns {}, and it is ambiguous which is the latency; give --column{}",
       path, in_words(columns, plausible), lacks_unit ? " and --unit" : "");
}

// In a log's lines, a number that is followed by more words may be anything.
void refuse_prose(const std::string& path, const Columns& columns, const TableLayout& layout) {
  if (layout.separator == ' ' && layout.title.empty() && !columns[layout.column].has_units &&
      !layout.unit_column && columns.size() > 2 &&
      std::any_of(columns.begin() + static_cast<ptrdiff_t>(layout.column), columns.end(),
                  [](const TableColumn& column) { return !column.is_numeric(); })) {
    fail(
        "{} is text without a header, and not clearly a table; if word {} of each line is the "
        "latency, give --column {}",
        path, layout.column + 1, layout.column + 1);
  }
}

void refuse_unknown_unit(const std::string& path, const std::string& title) {
  if (unit_in_title(title)) return;
  if (has_word(title, kOtherUnits) || title.ends_with(')') || title.ends_with(']'))
    fail("{}: the unit of {} is not one of ns, us, ms and s; convert the values, or give --unit",
         path, quoted_excerpt(title));
}

// k6 writes every metric into one column. Its built-in times are in milliseconds.
bool choose_k6_columns(const std::string& path, const Columns& columns, const std::string& part,
                       const ImportOptions& options, TableLayout& layout) {
  const auto found = columns_titled(columns, {"metric_name", "metric_value"});
  if (found.size() == 1 && column_titled(columns, "metric_value"))
    fail("{} is from k6, but lacks the column metric_name, which tells its metrics apart", path);
  if (found.size() < 2) return false;
  layout.format = "k6";
  layout.name_columns = {found[0]};
  layout.column = found[1];
  layout.wanted_ending = part.empty() || parse_unsigned(part) ? "_req_duration" : part;
  if (has_word(layout.wanted_ending,
               " duration blocked connecting handshaking sending waiting receiving "))
    layout.unit = parse_time_unit("ms");
  if (!layout.unit && !options.unit)
    fail("{}: {} is not one of k6's times; if it is a time, give --unit", path,
         quoted_excerpt(part));
  return true;
}

bool choose_criterion_columns(const Columns& columns, TableLayout& layout) {
  const auto totals = columns_titled(columns, {"sample_measured_value", "sample_time_nanos"});
  const auto iterations = column_titled(columns, "iteration_count");
  if (totals.empty() || !iterations) return false;
  layout.format = "criterion";
  layout.name_columns = columns_titled(columns, {"group", "function", "value"});
  layout.column = totals.front();
  layout.iterations_column = iterations;
  layout.unit_column = column_titled(columns, "unit");
  layout.unit = TimeUnit();
  layout.has_means = true;
  return true;
}

void choose_latency_column(const std::string& path, const Columns& columns, const std::string& name,
                           TableLayout& layout) {
  const auto named = column_called(columns, name);
  if (!name.empty() && !named && (layout.is_named_by_part || columns.size() > 1))
    fail("{} has no column '{}'; it has numbers in {}", path, name,
         in_words(columns, numeric_columns(columns)));
  const auto exported = columns_titled(columns, {"latency_ns", "raw_latency_ns"});
  if (named) layout.column = *named;
  if (exported.size() == 2) {
    if (!named) layout.column = exported[0];
    if (layout.column == exported[0]) layout.raw_column = exported[1];
    return;
  }
  refuse_summaries(path, columns);
  refuse_histogram(path, columns, named.has_value(), layout);
  if (named) return;
  const auto statistics = numeric_columns(columns, [](const TableColumn& column) {
    return names_a_statistic(column.title) || has_word(column.title, kMeanWords);
  });
  if (statistics.size() > 1)
    fail("{} has the statistics {}, and not a row for each call; if it has that too, give --column",
         path, in_words(columns, statistics));
  layout.column = only_plausible_column(path, columns);
}

}  // namespace

void TableColumn::observe(std::string_view cell) {
  ++cells;
  if (cell.empty()) return;
  ++filled;
  percentiles += is_percentile(cell) ? 1 : 0;
  lone_units += find_time_unit(cell) ? 1 : 0;
  auto time = parse_written_time(cell, '.');
  if (!time) time = parse_written_time(cell, ',');
  if (!time) return;
  if (numbers++ > 0 && time->number != latest) ++(time->number > latest ? rises : falls);
  zeros += time->number == 0 ? 1 : 0;
  latest = time->number;
  has_units |= time->unit.has_value();
}

bool names_a_time(std::string_view title) {
  return has_word(title, kLatencyWords) || has_word(title, " time ") || unit_in_title(title);
}

void choose_columns(const std::string& path, const Columns& columns, const std::string& part,
                    const ImportOptions& options, TableLayout& layout) {
  if (choose_k6_columns(path, columns, part, options, layout) ||
      choose_criterion_columns(columns, layout))
    return;
  layout.name_columns = columns_titled(columns, {"function", "benchmark", "scenario", "metric"});
  layout.run_column = column_titled(columns, "run");
  if (!layout.run_column) layout.run_column = column_titled(columns, "run_id");
  layout.weight_column = column_titled(columns, "weight");

  // If the rows have names, FILE:PART selects rows. Otherwise it selects a column.
  layout.is_named_by_part = !part.empty() && layout.name_columns.empty();
  const std::string& name = layout.is_named_by_part ? part : options.column;
  choose_latency_column(path, columns, name, layout);
  layout.title = columns[layout.column].title;
  if (names_a_statistic(layout.title))
    fail("{}: each value of {} sums up many calls; give a row for each call", path,
         quoted_excerpt(layout.title));
  // A row with a rate of calls is of many calls.
  const auto rates = numeric_columns(columns, [](const TableColumn& column) {
    return has_word(column.title, " rps qps tps trans ");
  });
  layout.has_means =
      has_word(layout.title, kMeanWords) || has_word(layout.title, " per ") || !rates.empty();
  if (layout.has_means && layout.name_columns.empty() && !layout.is_named_by_part)
    layout.name_columns = columns_titled(columns, {"name", "command", "test"});
  for (size_t index = 0; index < columns.size(); ++index) {
    if ((has_word(columns[index].title, " unit units ") && !columns[index].is_numeric()) ||
        (index == layout.column + 1 && 2 * columns[index].lone_units > columns[index].filled))
      layout.unit_column = index;
  }
  if (name.empty()) refuse_prose(path, columns, layout);
  if (!options.unit && !layout.unit_column && !columns[layout.column].has_units)
    refuse_unknown_unit(path, layout.title);
  layout.unit = unit_in_title(layout.title);
  std::erase(layout.name_columns, layout.column);
  if (layout.weight_column == layout.column) layout.weight_column.reset();
  if (layout.run_column == layout.column) layout.run_column.reset();
}

}  // namespace microflow
