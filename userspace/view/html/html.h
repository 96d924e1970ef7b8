// Self-contained pages, for --html. A page loads no other resource, and includes the command's text
// output.
#pragma once

#include <string>
#include <vector>

#include "model/results/diff_result.h"
#include "model/results/replay_result.h"
#include "model/results/why_result.h"
#include "model/summary.h"
#include "recording/recording.h"

namespace microflow {

std::string report_html(Recording& recording, const std::vector<FunctionSummary>& functions,
                        const std::vector<Quantile>& quantiles);

std::string why_html(Recording& recording, const WhyResult& result);
// `settings` are the values of --set.
std::string replay_html(Recording& recording, const ReplayResult& result,
                        const std::vector<std::string>& settings,
                        const std::vector<Quantile>& quantiles);

std::string diff_html(const DiffResult& result);

// Fails unless `path` can be written and is absent, empty or an earlier page. A page therefore
// never overwrites an input file. Call this before starting long work; `other_output` is any other
// file that the work will write.
void check_html_path(const std::string& path, const std::string& other_output = "");

// Checks the path again, and writes the page atomically.
void write_html(const std::string& path, const std::string& page);

}  // namespace microflow
