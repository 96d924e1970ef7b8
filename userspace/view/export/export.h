// Writes a recording for other tools.
#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "model/summary.h"
#include "recording/merge/merge.h"
#include "recording/recording.h"

namespace microflow {

struct ExportSource {
  Recording& recording;
  std::vector<FunctionSummary> functions;
  // Receives notes and warnings about what the format cannot represent.
  Progress& progress;
};

std::string export_csv(const ExportSource& source);
std::string export_hdr(const ExportSource& source);
std::string export_trace(const ExportSource& source);
std::string export_folded(const ExportSource& source);
std::string export_pprof(const ExportSource& source);
// Escapes a name for use as one frame of a folded stack.
std::string folded_frame(std::string_view name);
std::string export_prometheus(const ExportSource& source);

// Returns a unique name for each function, escaped for the format by `clean`. Names that would be
// equal get their host appended, and then a number if that is not enough.
std::vector<std::string> distinct_names(const std::vector<FunctionSummary>& functions,
                                        std::string (*clean)(std::string_view));

// Estimates the total time of all calls, including those that were not probed. Returns nullopt if
// the mean latency is too small for the probes to resolve.
std::optional<double> estimated_total_ns(const Distribution& latency);

// Describes what a merged or stripped file contains, for a user who is about to share it.
std::string merged_text(const MergedFile& file, const std::string& path);

}  // namespace microflow
