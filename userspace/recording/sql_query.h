// Runs a user's SQL. It sees only the views that it is given, which are copied into a database of
// its own if it reads them. So it cannot reach the recording's file, and does not depend on that
// file's version.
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
};

struct SqlResult {
  std::vector<std::string> columns;  // all different
  std::vector<SqlRow> rows;
};

inline constexpr uint64_t kMaxResultValues = 5'000'000;
inline constexpr uint64_t kMaxResultBytes = uint64_t{256} << 20;

// Where a query's rows come from. It returns null for a view that the query does not read.
using SqlSinks = std::function<SqlRowSink(std::string_view view)>;

// Fails unless `sql` is one SELECT. `fill` adds the views' rows. They are kept in memory, or with
// `may_spill` in a temporary file that has no name.
SqlResult run_query(const std::string& sql, const std::vector<SqlView>& views, bool may_spill,
                    const std::function<void(const SqlSinks&)>& fill);

// Fails if the result is past the limits above.
void check_result_size(uint64_t values, uint64_t bytes);

std::vector<std::string> column_names(const SqlView& view);

}  // namespace microflow
