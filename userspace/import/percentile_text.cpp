// Reads HdrHistogram's percentile distribution, as in a .hgrm file or in wrk2's output. Each row
// has a value and the number of calls up to it, so the calls between two rows make a bucket.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "import/formats.h"
#include "import/histogram_series.h"
#include "import/table_layout.h"
#include "import/written_time.h"

namespace microflow {
namespace {

bool is_heading(std::string_view line) {
  if (line.find("TotalCount") == std::string_view::npos) return false;
  const std::vector<std::string> words = words_of_title(line);
  return words.size() >= 4 && words[0] == "value" && words[1] == "percentile";
}

constexpr const char* kSecondDistribution =
    "a second percentile distribution starts; give each a file of its own";

struct PercentileRow {
  double value = 0;
  double fraction = 0;
  double calls = 0;
};

// Java writes these in the user's locale, but never groups their digits.
std::optional<PercentileRow> parse_row(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  split_cells(line, separator, cells);
  if (cells.size() < 3) return std::nullopt;
  std::array<double, 3> numbers{};
  for (size_t index = 0; index < numbers.size(); ++index) {
    const char mark = cells[index].find(',') == std::string_view::npos ? '.' : ',';
    const auto written = parse_written_time(cells[index], mark);
    if (!written || written->unit || written->number < 0) return std::nullopt;
    numbers.at(index) = written->number;
  }
  return PercentileRow{numbers[0], numbers[1], numbers[2]};
}

// Reads the rows under `heading`, up to that of the slowest call.
HistogramSeries read_rows(LineReader& lines, std::string_view heading, const TimeUnit& unit) {
  const size_t mark = heading.find_first_of(",;");
  const char separator = mark == std::string_view::npos ? ' ' : heading[mark];
  std::vector<Bucket> buckets;
  PercentileRow last;
  std::optional<std::string_view> line;
  while ((line = lines.next())) {
    if (is_blank_row(*line)) continue;
    const auto row = parse_row(*line, separator);
    // With millions of calls, several rows have a fraction that is printed as 1.
    if (!row && last.fraction == 1) {
      if (is_heading(trim(*line))) lines.fail_here(kSecondDistribution);
      break;
    }
    if (!row) lines.fail_here(quoted_excerpt(*line) + " is not a row of a percentile distribution");
    if (row->value < last.value || row->calls < last.calls || row->fraction > 1)
      lines.fail_here("the percentile distribution goes backwards");
    const double high = std::rint(row->value * unit.ns);
    if (high >= kLongestImportedNs || buckets.size() == kMostPrintedBuckets)
      lines.fail_here("the percentile distribution is too long; is its unit right?");
    const double low = buckets.empty() ? (row->fraction == 0 ? high : 0) : buckets.back().high;
    buckets.push_back({low, high, row->calls - last.calls});
    last = *row;
  }
  if (last.fraction < 1)
    fail("{} has a percentile distribution that is cut short, before its slowest call",
         lines.name());
  HistogramSeries series;
  try {
    series.add(buckets);
  } catch (const Error& error) {
    lines.fail_here(error.what());
  }
  return series;
}

}  // namespace

bool looks_like_percentile_text(std::string_view start) {
  return std::ranges::any_of(lines_in(start), is_heading);
}

void read_percentile_text(LineReader& lines, const ImportOptions& options, Imported& into) {
  into.format = "hgrm";
  std::optional<TimeUnit> unit = options.unit;
  bool is_uncorrected = false;
  while (const auto next = lines.next()) {
    const std::string line(trim(*next));
    if (line.starts_with("Latency Distribution (HdrHistogram")) {
      into.format = "wrk2";
      unit = parse_time_unit("ms");
      is_uncorrected = line.find("Uncorrected") != std::string::npos;
    }
    if (!is_heading(line)) continue;
    if (is_uncorrected) {
      into.add_note("The uncorrected latencies are left out, since they hide the time in a queue.");
      continue;
    }
    if (!unit) {
      fail("{} is HdrHistogram's percentile distribution, which does not say its unit; give --unit",
           lines.name());
    }
    if (!into.series.empty()) lines.fail_here(kSecondDistribution);
    into.series.push_back(
        read_rows(lines, line, *unit).finish(std::string(base_name(lines.name())), {}));
    into.add_note(fmt::format("The values are {}. The calls between two rows count as a bucket.",
                              unit->name));
  }
}

}  // namespace microflow
