// Runs a user's SQL. It sees only the views that it is given, which are copied into memory if it
// reads them. So it cannot reach the recording's file, and does not depend on that file's version.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"

namespace microflow {

using SqlValue = std::variant<std::monostate, int64_t, double, std::string, Bytes>;
using SqlRow = std::vector<SqlValue>;
using SqlRowSink = std::function<void(const SqlRow&)>;

struct SqlView {
  std::string name;
  std::string columns;  // "call_id INTEGER, function TEXT"
  std::function<void(const SqlRowSink&)> fill;
};

struct SqlResult {
  std::vector<std::string> columns;  // all different
  std::vector<SqlRow> rows;
};

inline constexpr uint64_t kMaxResultValues = 5'000'000;
inline constexpr uint64_t kMaxResultBytes = uint64_t{256} << 20;

// Fails unless `sql` is one SELECT.
SqlResult run_query(const std::string& sql, const std::vector<SqlView>& views);

std::vector<std::string> column_names(const SqlView& view);

}  // namespace microflow
