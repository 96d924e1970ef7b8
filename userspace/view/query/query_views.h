// The SQL views through which `query` shows a recording. Users depend on the names of views and
// columns, so they may be added but never renamed.
#pragma once

#include <vector>

#include "model/summary.h"
#include "recording/collection.h"
#include "recording/sql_query.h"

namespace microflow {

// Runs the query on the views of all the recordings. With a label, it runs once for each value,
// which becomes the result's first column.
SqlResult query_recordings(Collection& collection, const std::string& sql, const std::string& by);

// Each view with its columns, for a help text.
std::string query_views_text();

// Returns how many production calls this call represents, or NULL if it is not a fair sample.
SqlValue weight_value(const Call& call);
// Rounds a latency to a tenth of a nanosecond, as the JSON output does.
SqlValue latency_value(std::optional<double> ns);

}  // namespace microflow
