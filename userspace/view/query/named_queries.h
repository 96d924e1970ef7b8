// The queries that `query --name` runs, on the graphs that `explain -o` stores.
#pragma once

#include <string>

namespace microflow {

// Fails, with the names that there are, unless one is `name`.
std::string sql_named(const std::string& name);

// Each name with its question, for a help text.
std::string named_queries_text();

}  // namespace microflow
