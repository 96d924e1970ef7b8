// Parses times and their units, as people and spreadsheets write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/imported.h"

namespace microflow {

std::optional<TimeUnit> find_time_unit(std::string_view word);

// Splits a title into lower-case words: "p99Latency (µs)" gives p99, latency and µs.
std::vector<std::string> words_of_title(std::string_view title);
// Finds the unit in a title such as "latency_us", "time (ms)" or "@usecs".
std::optional<TimeUnit> unit_in_title(std::string_view title);

// The note that tells the user which unit was assumed for bare numbers.
std::string unit_note(const ImportOptions& options);

struct WrittenTime {
  double number = 0;
  std::optional<TimeUnit> unit;
};

// Parses text such as "310", "1.5us", "1,234.5" or "1 234,5 ms". Whichever of the point and the
// comma is not `decimal_mark` may group thousands.
std::optional<WrittenTime> parse_written_time(std::string_view text, char decimal_mark);

}  // namespace microflow
