#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "recording/sql_query.h"

namespace microflow {

std::string query_text(const SqlResult& result);
std::string query_json(const SqlResult& result);
// RFC 4180, but with Unix line ends. No cell can act on a terminal or a spreadsheet.
std::string query_csv(const SqlResult& result);

// As SQLite's ->> gives it: an object or an array stays JSON.
SqlValue sql_value(const nlohmann::ordered_json& json);

}  // namespace microflow
