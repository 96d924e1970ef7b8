// Self-contained pages, for --html. Each loads nothing, and holds the text output as well.
#pragma once

#include <string>
#include <vector>

#include "recording/diff_result.h"
#include "recording/replay_result.h"
#include "recording/summary.h"

namespace microflow {

std::string report_html(Recording& recording, const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles);

// `settings` are the values of --set.
std::string replay_html(Recording& recording, const ReplayResult& result,
                        const std::vector<std::string>& settings,
                        const std::vector<Quantile>& quantiles);

std::string diff_html(const DiffResult& result);

// Fails unless `path` can be written, and is free, empty or an earlier page. So a page replaces no
// input, under any name. For use before long work, which may itself write `other_output`.
void check_html_path(const std::string& path, const std::string& other_output = "");

// Checks the path, and then writes all of the page or nothing.
void write_html(const std::string& path, const std::string& page);

}  // namespace microflow
