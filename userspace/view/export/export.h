// Writes a recording for other tools.
#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "recording/merge.h"
#include "recording/summary.h"

namespace microflow {

struct ExportSource {
  Recording& recording;
  std::vector<FunctionSummary> functions;
  // Is told what the format cannot say.
  Progress& progress;
};

std::string export_csv(const ExportSource& source);
std::string export_hdr(const ExportSource& source);
std::string export_trace(const ExportSource& source);
std::string export_folded(const ExportSource& source);
// A name as one frame of a folded stack.
std::string folded_frame(std::string_view name);
std::string export_prometheus(const ExportSource& source);

// A name for each function, made fit for a format by `clean`. Those that would be equal get their
// hosts, and then numbers.
std::vector<std::string> distinct_names(const std::vector<FunctionSummary>& functions,
                                        std::string (*clean)(std::string_view));

// Of all its calls, probed or not. Nothing if their mean cannot be told from the probe floor.
std::optional<double> estimated_total_ns(const Distribution& latency);

// What the file holds, for someone who is about to share it.
std::string merged_text(const MergedFile& file, const std::string& path);

}  // namespace microflow
