// The reader of each format. Each fills in `into`, or fails with the file's name and the cause.
#pragma once

#include <string>
#include <string_view>

#include "import/imported.h"
#include "import/line_reader.h"

namespace microflow {

// Over eleven days. Anything longer is a timestamp, or in another unit.
inline constexpr double kLongestImportedNs = 1e15;
inline constexpr size_t kMostImportedSeries = 10'000;
inline constexpr size_t kMostPrintedBuckets = 100'000;

// Returns true if `part` was used to choose a column.
bool read_table(LineReader& lines, const std::string& part, const ImportOptions& options,
                Imported& into);

bool looks_like_hdr_log(std::string_view start);
void read_hdr_log(LineReader& lines, const ImportOptions& options, Imported& into);

bool looks_like_bpftrace_text(std::string_view start);
void read_bpftrace_text(LineReader& lines, const ImportOptions& options, Imported& into);

bool looks_like_bcc_text(std::string_view start);
void read_bcc_text(LineReader& lines, Imported& into);

bool looks_like_percentile_text(std::string_view start);
void read_percentile_text(LineReader& lines, const ImportOptions& options, Imported& into);

bool looks_like_prometheus_text(std::string_view start);
void read_prometheus_text(LineReader& lines, const ImportOptions& options, Imported& into);

// Reads JSON from Google Benchmark, criterion, hyperfine or bpftrace.
void read_json_documents(LineReader& lines, const ImportOptions& options, Imported& into);

}  // namespace microflow
