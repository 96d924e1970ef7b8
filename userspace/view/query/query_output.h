// Formats the result of an SQL query as text, JSON or CSV.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "recording/sql_query.h"

namespace microflow {

std::string query_text(const SqlResult& result);
std::string query_json(const SqlResult& result);
// Follows RFC 4180, but with Unix line ends. Cells are escaped so that they cannot control a
// terminal or run as a spreadsheet formula.
std::string query_csv(const SqlResult& result);

// Converts JSON to an SQL value as SQLite's ->> operator does: objects and arrays stay JSON text.
SqlValue sql_value(const nlohmann::ordered_json& json);

}  // namespace microflow
