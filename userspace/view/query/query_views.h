// What `query` shows of a recording. The names are a contract: add, never rename.
#pragma once

#include <vector>

#include "recording/sql_query.h"
#include "recording/summary.h"

namespace microflow {

// They refer to both arguments.
std::vector<SqlView> query_views(Recording& recording,
                                 const std::vector<FunctionSummary>& functions);

// Each view with its columns, for a help text.
std::string query_views_text();

// How many calls it stands for. NULL unless it was sampled fairly.
SqlValue weight_value(const Call& call);
// To a tenth of a nanosecond, as in JSON.
SqlValue latency_value(std::optional<double> ns);

}  // namespace microflow
