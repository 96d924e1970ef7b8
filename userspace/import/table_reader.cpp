#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "import/formats.h"
#include "import/table_layout.h"
#include "import/written_time.h"
#include "stats/sort.h"

namespace microflow {
namespace {

constexpr size_t kHeadRows = 1000;
constexpr size_t kHeadBytes = 4 << 20;
constexpr uint64_t kMostTableValues = 100'000'000;
constexpr size_t kMostRunsInTable = 1000;
constexpr size_t kLongestQuotedCell = 1 << 16;

// The rows that share a name, in the file's order.
struct TableSeries {
  std::string name;
  std::vector<double> ns;
  std::vector<double> weights;  // this and `runs` are empty if the table lacks their columns
  std::vector<uint16_t> runs;
  std::map<std::string, uint16_t, std::less<>> run_numbers;
  uint64_t empty_cells = 0;
};

// Has a fast path for up to fifteen digits. The digits and the power of ten are both exact as
// doubles, so their quotient is rounded as from_chars would round it, in half the time.
std::optional<double> parse_plain_number(std::string_view cell) {
  constexpr size_t kMostExactDigits = 15;
  static constexpr std::array<double, kMostExactDigits + 1> kPowers = {
      1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  int64_t digits = 0;
  size_t at = 0;
  const auto take_digits = [&] {
    const size_t start = at;
    for (; at < cell.size() && cell[at] >= '0' && cell[at] <= '9'; ++at)
      digits = 10 * digits + (cell[at] - '0');
    return at - start;
  };
  if (cell.size() <= kMostExactDigits && take_digits() > 0) {
    if (at == cell.size()) return static_cast<double>(digits);
    const size_t decimals = cell[at++] == '.' ? take_digits() : 0;
    if (decimals > 0 && at == cell.size()) return static_cast<double>(digits) / kPowers[decimals];
  }
  double number = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  if (error != std::errc() || end != cell.data() + cell.size()) return std::nullopt;
  return number;
}

bool has_open_quote(std::string_view line, char separator) {
  if (line.find('"') == std::string_view::npos) return false;
  std::vector<std::string_view> cells;
  split_cells(line, separator, cells);
  return cells.back().starts_with('"') && std::ranges::count(line, '"') % 2 == 1;
}

bool is_summary_label(std::string_view cell) {
  constexpr std::string_view kLabels = " total totals sum mean average avg median min max stddev ";
  if (cell.empty() || cell.size() > 20 || cell.front() <= '9') return false;
  const std::vector<std::string> words = words_of_title(cell);
  return !words.empty() && words.size() <= 2 && (words.size() == 1 || words.front() == "grand") &&
         kLabels.find(" " + words.back() + " ") != std::string_view::npos;
}

Latencies latencies_of(TableSeries rows, bool are_means, Imported& into) {
  if (are_means) {
    into.add_note("Each value is the mean of many calls, so no tail can be seen.");
    return Latencies::of_means(std::move(rows.ns));
  }
  const size_t runs = rows.run_numbers.size();
  const bool has_runs = runs > 1 && runs <= kMostRunsInTable && 2 * runs <= rows.ns.size();
  if (has_runs || !rows.weights.empty()) {
    std::vector<Batch> batches(has_runs ? runs : Latencies::kTimeBlocks);
    for (size_t row = 0; row < rows.ns.size(); ++row) {
      batches[has_runs ? rows.runs[row] : row * batches.size() / rows.ns.size()].add(
          rows.ns[row], rows.weights.empty() ? 1 : rows.weights[row]);
    }
    if (!rows.weights.empty()) into.add_note("Each row counts as much as its 'weight' says.");
    if (!has_runs) return Latencies::of_intervals(std::move(batches));
    into.add_note("Each 'run' is taken to be a process of its own.");
    return Latencies::of_runs(std::move(batches), false);
  }
  if (rows.ns.size() > Latencies::kTimeBlocks && rows.ns.front() != rows.ns.back() &&
      (std::ranges::is_sorted(rows.ns) || std::ranges::is_sorted(rows.ns, std::greater()))) {
    into.add_note("The values are sorted, so their order in time is lost.");
    return Latencies::of_unordered(std::move(rows.ns));
  }
  return Latencies::of_series(std::move(rows.ns));
}

class TableReader {
 public:
  TableReader(LineReader& lines, TableLayout layout, const ImportOptions& options)
      : lines_(lines),
        layout_(std::move(layout)),
        options_(options),
        unit_(layout_.unit.value_or(options.unit.value_or(TimeUnit()))),
        has_plain_numbers_(layout_.decimal_mark != ',') {
    if (layout_.name_columns.empty()) series_.push_back({layout_.title});
  }

  void expect_rows(size_t count) {
    if (!series_.empty())
      reserve_in_huge_pages(series_.front().ns, std::min(count, kMostTableValues));
  }

  void read_line(uint64_t number, std::string_view line) {
    number_ = number;
    if (layout_.separator == TableLayout::kNoSeparator && add_plain(line, series_.front())) return;
    if (!open_row_.empty() || has_open_quote(line, layout_.separator)) {
      if (open_row_.empty()) open_row_number_ = number;
      open_row_.append(line) += ' ';
      if (open_row_.size() > kLongestQuotedCell) fail_on_open_quote();
      if (!has_open_quote(open_row_, layout_.separator)) read_row(std::exchange(open_row_, {}));
    } else if (!is_blank_row(line) && !is_comment_row(line) && line != layout_.header &&
               !line.starts_with("-----")) {
      read_row(line);
    }
  }

  void finish(Imported& into) {
    if (!open_row_.empty()) fail_on_open_quote();
    if (!layout_.wanted_ending.empty()) {
      if (series_.empty())
        fail("{} has no metric that ends in '{}'; choose one, as in FILE:iteration_duration",
             lines_.name(), layout_.wanted_ending);
      into.add_note("Other metrics are left out; FILE:METRIC chooses one.");
    } else if (layout_.separator != TableLayout::kNoSeparator && !layout_.iterations_column) {
      into.add_note(fmt::format("The latency is column {}{}.", layout_.column + 1,
                                layout_.title.empty() ? "" : ", " + quoted_excerpt(layout_.title)));
    }
    if (has_bare_numbers_) {
      into.add_note(layout_.unit
                        ? fmt::format("The numbers are {}, as the {} says.", unit_.name,
                                      layout_.title.empty() && !layout_.name_columns.empty()
                                          ? "format"
                                          : "heading")
                        : unit_note(options_));
    }
    if (layout_.decimal_mark == ',') into.add_note("The comma is taken as the decimal mark.");
    if (summary_rows_ > 0)
      into.add_note(
          fmt::format("Left out as totals or averages: {}.", count_of(summary_rows_, "row")));
    if (weightless_rows_ > 0)
      into.add_note(
          fmt::format("Left out for having no weight: {}.", count_of(weightless_rows_, "row")));
    if (too_short_rows_ > 0)
      into.add_note(fmt::format("Counted as 0, being too short for probes to time: {}.",
                                count_of(too_short_rows_, "row")));
    for (TableSeries& rows : series_) {
      ImportedSeries& series = into.series.emplace_back();
      series.name = rows.name.empty() ? std::string(base_name(into.path)) : rows.name;
      if (rows.empty_cells > 0)
        series.omissions.push_back(
            {rows.empty_cells, count_of(rows.empty_cells, "row") + " without a latency"});
      const bool is_rounded = finest_unit_ns_ > 1 && std::ranges::all_of(rows.ns, [&](double ns) {
                                return ns == std::floor(ns / finest_unit_ns_) * finest_unit_ns_;
                              });
      refuse_implausible_unit(rows.ns);
      series.latencies = latencies_of(std::move(rows), layout_.has_means, into);
      if (is_rounded) series.latencies.set_uncertainty(finest_unit_ns_ / 2);
    }
  }

 private:
  [[noreturn]] void fail_on_open_quote() const {
    lines_.fail_at(open_row_number_, "a quotation mark is never closed");
  }

  // No single call takes under a nanosecond, so such numbers are probably seconds.
  void refuse_implausible_unit(const std::vector<double>& ns) const {
    if (!has_bare_numbers_ || layout_.unit || options_.unit) return;
    const auto tiny = std::ranges::count_if(ns, [](double each) { return each > 0 && each < 1; });
    if (2 * tiny > std::ssize(ns))
      fail(
          "{} has numbers without a unit, and most are under 1, which is too short for "
          "nanoseconds; give --unit",
          lines_.name());
  }

  // Adds the cell if it is a plain number. Nearly every cell of a large file is, so this is tried
  // first.
  bool add_plain(std::string_view cell, TableSeries& series) {
    const auto number = parse_plain_number(cell);
    if (!number || !has_plain_numbers_) return false;
    has_bare_numbers_ = true;
    add(cell, *number, unit_, series);
    return true;
  }

  void add(std::string_view cell, double number, const TimeUnit& unit, TableSeries& series) {
    double ns = number * unit.ns;
    if (!(ns >= 0 && ns < kLongestImportedNs)) fail_on_cell(cell);
    // Round, so that 1.1 µs and 1100 ns become the same number.
    if (unit.ns != 1) ns = std::rint(ns * 1e4) / 1e4;
    if (++values_ > kMostTableValues)
      fail("{} is over the limit of {} values", lines_.name(), format_count(kMostTableValues));
    finest_unit_ns_ = std::min(finest_unit_ns_, unit.ns);
    series.ns.push_back(ns);
  }

  [[noreturn]] void fail_on_cell(std::string_view cell) const {
    const char mark = layout_.decimal_mark.value_or('.');
    const auto time = parse_written_time(cell, mark);
    const char* problem = "is not a latency, such as 310 or 1.5us";
    if (time && time->number < 0) {
      problem = "is not a latency: it is negative";
    } else if (time && (layout_.decimal_mark || cell.find(',') == std::string_view::npos)) {
      problem = "is not a latency: it is over eleven days";
    } else if (time || parse_written_time(cell, mark == '.' ? ',' : '.')) {
      problem = "is not a latency with the decimal mark of the rows before it; see --decimal";
    }
    lines_.fail_at(number_, quoted_excerpt(cell) + " " + problem);
  }

  std::string_view cell(size_t column) const {
    return column < cells_.size() ? cells_[column] : "";
  }

  // Null if the row is not wanted.
  TableSeries* series_of_row() {
    if (layout_.name_columns.empty()) return series_.data();
    std::string name;
    for (const size_t column : layout_.name_columns)
      name.append(name.empty() || cell(column).empty() ? "" : ":").append(cell(column));
    if (!name.ends_with(layout_.wanted_ending)) return nullptr;
    const auto [known, is_new] = places_.try_emplace(name, series_.size());
    if (is_new && series_.size() == kMostImportedSeries)
      lines_.fail_at(number_,
                     fmt::format("there are over {} names", format_count(kMostImportedSeries)));
    if (is_new) series_.push_back({name});
    return &series_[known->second];
  }

  void read_row(std::string_view line) {
    split_cells(line, layout_.separator, cells_);
    while (cells_.size() > layout_.width && cells_.back().empty()) cells_.pop_back();
    if (cells_.size() > layout_.width ||
        (layout_.separator == ' ' && cells_.size() < layout_.width)) {
      lines_.fail_at(
          number_,
          fmt::format(
              "it has {} cells, and the table {}{}", cells_.size(), layout_.width,
              layout_.separator == ',' ? "; a comma in a number needs quotes round it" : ""));
    }
    if (layout_.column > 0 && layout_.name_columns.empty() && is_summary_label(cells_.front())) {
      ++summary_rows_;
      return;
    }
    // `export` gives no weight to a call that was not sampled.
    if (layout_.weight_column && cell(*layout_.weight_column).empty()) {
      ++weightless_rows_;
      return;
    }
    if (TableSeries* series = series_of_row()) add_row(*series);
  }

  std::optional<TimeUnit> unit_of_row() const {
    if (!layout_.unit_column) return std::nullopt;
    const auto unit = find_time_unit(cell(*layout_.unit_column));
    if (!unit)
      lines_.fail_at(number_, fmt::format("the unit {} is not one of ns, us, ms and s",
                                          quoted_excerpt(cell(*layout_.unit_column))));
    return unit;
  }

  void add_row(TableSeries& series) {
    const std::string_view text = cell(layout_.column);
    if (text.empty()) {
      if (!layout_.raw_column || cell(*layout_.raw_column).empty()) {
        ++series.empty_cells;
        return;
      }
      // The call was too short to time. Count it as zero, since dropping it would raise every
      // quantile.
      ++too_short_rows_;
      add(text, 0, unit_, series);
    } else if (layout_.unit_column || !add_plain(text, series)) {
      auto time = parse_written_time(text, layout_.decimal_mark.value_or('.'));
      if (!time || (!layout_.decimal_mark && text.find(',') != std::string_view::npos))
        fail_on_cell(text);
      if (!time->unit) time->unit = unit_of_row();
      has_bare_numbers_ |= !time->unit;
      add(text, time->number, time->unit.value_or(unit_), series);
    }
    if (layout_.iterations_column) {
      const std::string_view written = cell(*layout_.iterations_column);
      const double iterations = parse_written_time(written, layout_.decimal_mark.value_or('.'))
                                    .value_or(WrittenTime())
                                    .number;
      if (iterations < 1)
        lines_.fail_at(number_, quoted_excerpt(written) + " is not a number of iterations");
      series.ns.back() /= iterations;
    }
    if (layout_.weight_column) add_weight(cell(*layout_.weight_column), series);
    if (layout_.run_column && series.run_numbers.size() <= kMostRunsInTable) {
      const std::string run(cell(*layout_.run_column));
      series.runs.push_back(
          series.run_numbers.try_emplace(run, series.run_numbers.size()).first->second);
    }
  }

  void add_weight(std::string_view text, TableSeries& series) const {
    const auto weight = parse_written_time(text, layout_.decimal_mark.value_or('.'));
    if (!weight || weight->unit || weight->number < 1e-18 || weight->number > 1e18)
      lines_.fail_at(number_, quoted_excerpt(text) + " is not a weight above zero");
    series.weights.push_back(weight->number);
  }

  LineReader& lines_;
  const TableLayout layout_;
  const ImportOptions& options_;
  const TimeUnit unit_;
  const bool has_plain_numbers_;

  uint64_t number_ = 0;  // of the line being read
  std::vector<std::string_view> cells_;
  std::string open_row_;  // an unfinished row, which has a line break inside quotes
  uint64_t open_row_number_ = 0;

  std::vector<TableSeries> series_;
  std::map<std::string, size_t> places_;
  uint64_t values_ = 0;
  uint64_t summary_rows_ = 0;
  uint64_t weightless_rows_ = 0;
  uint64_t too_short_rows_ = 0;
  double finest_unit_ns_ = 1e9;
  bool has_bare_numbers_ = false;
};

}  // namespace

bool read_table(LineReader& lines, const std::string& part, const ImportOptions& options,
                Imported& into) {
  std::vector<TableLine> head;
  size_t head_bytes = 1;
  while (head.size() < kHeadRows && head_bytes < kHeadBytes) {
    const auto line = lines.next();
    if (!line) break;
    if (is_blank_row(*line) && std::ranges::count(*line, '"') % 2 == 0) continue;
    head.push_back({lines.line_number(), std::string(*line)});
    head_bytes += line->size() + 1;
  }
  const TableLayout layout = find_table_layout(lines, head, part, options);
  into.format = layout.format;
  TableReader reader(lines, layout, options);
  // Reserve generously: untouched memory costs nothing, and growing would copy everything.
  reader.expect_rows(lines.size() / head_bytes * head.size() * 3 / 2);
  for (size_t row = layout.first_row; row < head.size(); ++row)
    reader.read_line(head[row].number, head[row].text);
  while (const auto line = lines.next()) reader.read_line(lines.line_number(), *line);
  if (layout.first_row > 1)
    into.add_note(fmt::format("The values start on line {}.", head[layout.first_row].number));
  reader.finish(into);
  return layout.is_named_by_part;
}

}  // namespace microflow
