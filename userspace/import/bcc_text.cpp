// Reads the histograms that bcc's funclatency and its relatives print: a heading such as
// "usecs : count distribution", then a line such as "4 -> 7 : 12 |*** |" for each bucket. The tools
// clear their counts after each print.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "import/formats.h"
#include "import/histogram_series.h"
#include "import/written_time.h"

namespace microflow {
namespace {

// Returns what the histogram counts, if the line is a heading.
std::optional<std::string_view> parse_heading(std::string_view line) {
  const size_t colon = line.rfind(':');
  if (colon == std::string_view::npos || !line.ends_with("distribution") ||
      words_of_title(line.substr(colon)) != std::vector<std::string>{"count", "distribution"})
    return std::nullopt;
  return trim(line.substr(0, colon));
}

std::optional<Bucket> parse_bcc_bucket(std::string_view line) {
  const size_t colon = line.find(':');
  const size_t bar = line.find('|');
  if (colon >= bar || bar == std::string_view::npos) return std::nullopt;
  const std::string_view edges = line.substr(0, colon);
  const size_t arrow = edges.find("->");
  const auto low = parse_unsigned(trim(edges.substr(0, arrow)));
  const auto high =
      arrow == std::string_view::npos ? low : parse_unsigned(trim(edges.substr(arrow + 2)));
  const auto count = parse_unsigned(trim(line.substr(colon + 1, bar - colon - 1)));
  if (!low || !high || !count) return std::nullopt;
  return Bucket{static_cast<double>(*low), static_cast<double>(*high), static_cast<double>(*count)};
}

class BccReader {
 public:
  explicit BccReader(LineReader& lines) : lines_(lines), name_(base_name(lines.name())) {}

  void read_line(std::string_view line) {
    if (const auto counted = parse_heading(line)) {
      end_print();
      const auto unit = find_time_unit(*counted);
      if (!unit)
        lines_.fail_here(
            fmt::format("the histogram is of {}, not of a time", quoted_excerpt(*counted)));
      current_ = &all_.try_emplace(name_, Prints{*unit}).first->second;
      if (current_->unit.ns != unit->ns) lines_.fail_here("the unit is not the earlier prints'");
      if (all_.size() > kMostImportedSeries)
        lines_.fail_here(
            fmt::format("there are over {} histograms", format_count(kMostImportedSeries)));
    } else if (const auto bucket = parse_bcc_bucket(line); bucket && current_ != nullptr) {
      buckets_.push_back(*bucket);
      if (buckets_.size() > kMostPrintedBuckets)
        lines_.fail_here("the histogram has too many buckets");
    } else if (current_ != nullptr && line.find("->") != std::string_view::npos) {
      lines_.fail_here(quoted_excerpt(line) + " is not a whole bucket of a histogram");
    } else if (!line.empty()) {
      end_print();
      read_name(line);
    }
  }

  void finish(Imported& into) {
    end_print();
    into.format = "bcc";
    for (const auto& [name, prints] : all_)
      into.series.push_back(prints.series.finish(name, prints.unit));
  }

 private:
  struct Prints {
    TimeUnit unit;
    HistogramSeries series;
  };

  // From `Tracing 1 functions for "read"...`, or from a line such as "Function = read" above each
  // of several histograms. The line "avg = 12 usecs, total: ..." is below one.
  void read_name(std::string_view line) {
    const std::vector<std::string_view> quoted = split(line, '"');
    const size_t equals = line.find(" = ");
    if (line.starts_with("Tracing") && quoted.size() == 3) {
      name_ = quoted[1];
    } else if (equals != std::string_view::npos && !line.starts_with("avg")) {
      name_ = line.substr(equals + 3);
    }
  }

  void end_print() try {
    if (current_ != nullptr)
      std::exchange(current_, nullptr)->series.add(std::exchange(buckets_, {}));
  } catch (const Error& error) {
    lines_.fail_here(error.what());
  }

  LineReader& lines_;
  std::string name_;
  std::map<std::string, Prints> all_;
  Prints* current_ = nullptr;
  std::vector<Bucket> buckets_;
};

}  // namespace

bool looks_like_bcc_text(std::string_view start) {
  return std::ranges::any_of(lines_in(start),
                             [](std::string_view line) { return parse_heading(line).has_value(); });
}

void read_bcc_text(LineReader& lines, Imported& into) {
  BccReader reader(lines);
  while (const auto line = lines.next()) reader.read_line(trim(*line));
  reader.finish(into);
}

}  // namespace microflow
