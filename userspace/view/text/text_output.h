#pragma once

#include <string>
#include <vector>

#include "recording/summary.h"

namespace microflow {

std::string report_text(const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles);
std::string calls_text(const std::vector<FunctionSummary>& functions);

// What `record` says at the end.
std::string recorded_text(const std::vector<FunctionSummary>& functions, const MemoryHeld& memory,
                          const std::string& path, uint64_t size);

}  // namespace microflow
