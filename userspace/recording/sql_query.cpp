#include "recording/sql_query.h"

#include <sqlite3.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {
namespace {

// For the views, and for all that the query sorts and joins.
constexpr int64_t kMaxQueryMemory = int64_t{2} << 30;

using SqlStatement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

void bind_value(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    sqlite3_bind_int64(statement, index, *integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    sqlite3_bind_double(statement, index, *real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    sqlite3_bind_text64(statement, index, text->c_str(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  } else if (const auto* bytes = std::get_if<Bytes>(&value)) {
    sqlite3_bind_blob64(statement, index, bytes->data(), bytes->size(), SQLITE_STATIC);
  } else {
    sqlite3_bind_null(statement, index);
  }
}

SqlValue column_value(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return int64_t{sqlite3_column_int64(statement, column)};
  if (type == SQLITE_FLOAT) return sqlite3_column_double(statement, column);
  const auto* data = static_cast<const uint8_t*>(sqlite3_column_blob(statement, column));
  const ByteView bytes(data, sqlite3_column_bytes(statement, column));
  if (type == SQLITE_TEXT) return std::string(as_text(bytes));
  return Bytes(bytes.begin(), bytes.end());
}

// A name that comes again is numbered, as SQLite does in a subquery.
std::vector<std::string> result_columns(sqlite3_stmt* statement) {
  std::vector<std::string> names;
  for (int column = 0; column < sqlite3_column_count(statement); ++column) {
    const std::string given = sqlite3_column_name(statement, column);
    std::string name = given;
    for (int number = 1; std::ranges::count(names, name) > 0; ++number)
      name = fmt::format("{}:{}", given, number);
    names.push_back(name);
  }
  return names;
}

class SqlSession {
 public:
  SqlSession(const std::vector<SqlView>& views, bool may_spill);

  SqlResult run(const std::string& sql, const std::function<void(const SqlSinks&)>& fill);

 private:
  static int authorize(void* session, int action, const char* table, const char* column,
                       const char* database, const char* trigger);
  void execute(const std::string& sql);
  SqlStatement prepare(const char* sql, const char** rest = nullptr);
  SqlStatement prepare_users(const std::string& sql);
  // Goes by the query's text. SQLite's authorizer is not told of a table that is only joined with
  // USING.
  bool may_read(const SqlView& view) const {
    return ::strcasestr(sql_.c_str(), view.name.c_str()) != nullptr;
  }
  SqlRowSink sink_for(const SqlView& view);
  std::string hint_for(std::string_view message) const;
  [[noreturn]] void fail_query() const;

  const std::vector<SqlView>& views_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> connection_{nullptr, &sqlite3_close_v2};
  std::string sql_;
  bool is_users_turn_ = false;
  bool has_refused_ = false;
};

SqlSession::SqlSession(const std::vector<SqlView>& views, bool may_spill) : views_(views) {
  sqlite3* opened = nullptr;
  const int result = sqlite3_open_v2(may_spill ? "" : ":memory:", &opened,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr);
  connection_.reset(opened);
  if (result != SQLITE_OK) fail_query();
  sqlite3_hard_heap_limit64(kMaxQueryMemory);
  sqlite3_limit(opened, SQLITE_LIMIT_LENGTH, kMaxResultBytes);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, nullptr);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0, nullptr);
  // Otherwise a misspelt "column" in double quotes would be taken for a string.
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DQS_DML, 0, nullptr);
  sqlite3_set_authorizer(opened, &authorize, this);
  // Captured data goes to a disk only if there may be too much for memory.
  execute(may_spill ? "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000"
                    : "PRAGMA temp_store = MEMORY");
  for (const SqlView& view : views)
    execute(fmt::format("CREATE TABLE {} ({})", view.name, view.columns));
  // The first use of each of these functions declares a table, which the authorizer would refuse as
  // a write.
  execute("SELECT * FROM json_each('[]'), json_tree('[]')");
}

int SqlSession::authorize(void* session, int action, const char* /*table*/, const char* /*column*/,
                          const char* /*database*/, const char* /*trigger*/) {
  auto& self = *static_cast<SqlSession*>(session);
  if (!self.is_users_turn_ || action == SQLITE_SELECT || action == SQLITE_READ ||
      action == SQLITE_FUNCTION || action == SQLITE_RECURSIVE) {
    return SQLITE_OK;
  }
  self.has_refused_ = true;
  return SQLITE_DENY;
}

void SqlSession::execute(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != 0) fail_query();
}

SqlStatement SqlSession::prepare(const char* sql, const char** rest) {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, rest) != 0) fail_query();
  return {prepared, &sqlite3_finalize};
}

SqlStatement SqlSession::prepare_users(const std::string& sql) {
  is_users_turn_ = true;
  const char* rest = nullptr;
  SqlStatement statement = prepare(sql.c_str(), &rest);
  if (!statement) fail("the query is empty");
  if (prepare(rest)) fail("give one statement at a time");
  if (sqlite3_stmt_readonly(statement.get()) == 0 || sqlite3_stmt_isexplain(statement.get()) != 0 ||
      sqlite3_column_count(statement.get()) == 0) {
    has_refused_ = true;
    fail_query();
  }
  if (sqlite3_bind_parameter_count(statement.get()) > 0)
    fail("the query has a parameter, and nothing gives it a value");
  is_users_turn_ = false;
  return statement;
}

SqlRowSink SqlSession::sink_for(const SqlView& view) {
  const std::vector<std::string> places(column_names(view).size(), "?");
  const std::shared_ptr<sqlite3_stmt> insert =
      prepare(fmt::format("INSERT INTO {} VALUES ({})", view.name, join(places, ",")).c_str());
  return [this, insert, &view, count = places.size()](const SqlRow& row) {
    if (row.size() != count) fail("a row of {} has {} values", view.name, row.size());
    for (int index = 0; const SqlValue& value : row) bind_value(insert.get(), ++index, value);
    if (sqlite3_step(insert.get()) != SQLITE_DONE) fail_query();
    sqlite3_reset(insert.get());
  };
}

SqlResult SqlSession::run(const std::string& sql,
                          const std::function<void(const SqlSinks&)>& fill) {
  sql_ = sql;
  const SqlStatement statement = prepare_users(sql);
  std::map<std::string_view, SqlRowSink> sinks;
  for (const SqlView& view : views_) {
    if (may_read(view)) sinks[view.name] = sink_for(view);
  }
  execute("BEGIN");
  fill([&](std::string_view view) { return sinks[view]; });
  execute("COMMIT");
  SqlResult result{result_columns(statement.get())};
  uint64_t bytes = 0;
  for (int step = 0; (step = sqlite3_step(statement.get())) != SQLITE_DONE;) {
    if (step != SQLITE_ROW) fail_query();
    SqlRow& row = result.rows.emplace_back();
    for (int column = 0; column < std::ssize(result.columns); ++column) {
      const SqlValue& value = row.emplace_back(column_value(statement.get(), column));
      if (const auto* text = std::get_if<std::string>(&value)) bytes += text->size();
      if (const auto* blob = std::get_if<Bytes>(&value)) bytes += blob->size();
    }
    check_result_size(result.rows.size() * row.size(), bytes);
  }
  return result;
}

std::string SqlSession::hint_for(std::string_view message) const {
  std::vector<std::string> names;
  if (message.starts_with("no such table")) {
    for (const SqlView& view : views_) names.push_back(view.name);
    return "\nThe views are " + join(names, ", ") + ".";
  }
  if (!message.starts_with("no such column")) return "";
  std::string hint = sql_.find('"') != std::string::npos ? "\nText goes in 'single quotes'." : "";
  for (const SqlView& view : views_) {
    if (may_read(view)) hint += fmt::format("\n{}: {}", view.name, join(column_names(view), ", "));
  }
  return hint;
}

void SqlSession::fail_query() const {
  if (has_refused_) fail("a query can only read: give one SELECT");
  if (sqlite3_errcode(connection_.get()) == SQLITE_NOMEM)
    fail("the query needs more than the limit of {} of memory", format_bytes(kMaxQueryMemory));
  const std::string_view message = sqlite3_errmsg(connection_.get());
  fail("the query failed: {}{}", message, hint_for(message));
}

}  // namespace

SqlResult run_query(const std::string& sql, const std::vector<SqlView>& views, bool may_spill,
                    const std::function<void(const SqlSinks&)>& fill) {
  return SqlSession(views, may_spill).run(sql, fill);
}

void check_result_size(uint64_t values, uint64_t bytes) {
  if (values <= kMaxResultValues && bytes <= kMaxResultBytes) return;
  fail("the result is past the limit of {} values or {}; add a LIMIT",
       format_count(kMaxResultValues), format_bytes(kMaxResultBytes));
}

std::vector<std::string> column_names(const SqlView& view) {
  std::vector<std::string> names;
  for (const std::string_view column : split(view.columns, ','))
    names.emplace_back(split(trim(column), ' ').front());
  return names;
}

}  // namespace microflow
