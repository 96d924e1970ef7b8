// Imports latencies from other tools' files. The format is detected from the content.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stats/latencies.h"

namespace microflow {

class LineReader;

struct TimeUnit {
  const char* name = "nanoseconds";
  double ns = 1;
};

// "us", "µs", "usec", "microseconds" and so on.
TimeUnit parse_time_unit(std::string_view text);

struct ImportOptions {
  std::optional<TimeUnit> unit;  // the unit of numbers that are written without one
  std::optional<char> decimal_mark;
  std::string column;  // a table column's title or number, or Google Benchmark's cpu_time
};

// Calls that are missing from the latencies, or whose values are suspect.
struct Omission {
  uint64_t count = 0;
  std::string text;  // "3 rows without a latency"
};

struct ImportedSeries {
  std::string name;
  Latencies latencies;
  std::vector<Omission> omissions;
};

// Strings are empty where the file does not say.
struct Imported {
  std::string path;
  std::string format;
  std::string date;
  std::string host;
  std::string cpu;
  std::string build;
  std::vector<std::string> notes;  // how it was read
  std::vector<ImportedSeries> series;

  void add_note(const std::string& note);
};

// A path, and what follows it in FILE:PART.
struct InputName {
  std::string path;
  std::string part;
};

// Splits FILE:PART. If a file exists whose name includes the colon, that name takes precedence.
InputName split_input_name(const std::string& text);

// The result has at least one series. `part` chooses one, by its name or by its position from 1.
Imported import_file(const InputName& input, const ImportOptions& options);
Imported import_lines(LineReader& lines, const std::string& part, const ImportOptions& options);

}  // namespace microflow
