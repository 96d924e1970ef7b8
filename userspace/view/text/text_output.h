// The text output of `report`, and the summary that `record` prints.
#pragma once

#include <string>
#include <vector>

#include "model/summary.h"
#include "recording/recording.h"

namespace microflow {

std::string report_text(const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles);
std::string calls_text(const std::vector<FunctionSummary>& functions, bool is_verbose);

// What `record` says at the end.
std::string recorded_text(const std::vector<FunctionSummary>& functions, const MemoryHeld& memory,
                          const std::string& path, uint64_t size);

}  // namespace microflow
