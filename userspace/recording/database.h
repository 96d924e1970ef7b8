// A thin, throwing layer over SQLite.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"

struct sqlite3;
struct sqlite3_stmt;

namespace microflow {

class Database;

// A statement being executed. Columns are read in order.
class Rows {
 public:
  Rows(const Database& database, sqlite3_stmt* statement)
      : database_(database), statement_(statement) {}
  Rows(Rows&& other) noexcept
      : database_(other.database_), statement_(std::exchange(other.statement_, nullptr)) {}
  ~Rows();

  bool next();

  int64_t integer();
  uint64_t bits() { return static_cast<uint64_t>(integer()); }
  // Fails on a negative number.
  uint64_t count();
  // Fails on an infinite number.
  double real();
  std::string text();
  // Valid until next().
  ByteView blob();

  // True, skipping the column, if it is NULL.
  bool skip_null();

  template <typename Read>
  auto optional(Read read) -> std::optional<decltype((this->*read)())> {
    if (skip_null()) return std::nullopt;
    return (this->*read)();
  }

  // A blob that holds exactly one T.
  template <typename T>
  T packed() {
    T value;
    std::memcpy(&value, blob_of_size(sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  friend class Database;

  ByteView blob_of_size(size_t size);
  [[noreturn]] void fail_column(std::string_view problem) const;

  void bind(int index, std::integral auto value) {
    bind_integer(index, static_cast<int64_t>(value));
  }
  void bind(int index, double value);
  void bind(int index, std::string_view value);
  void bind(int index, ByteView value);
  template <typename T>
  void bind(int index, const std::optional<T>& value) {
    if (value) bind(index, *value);
  }
  void bind_integer(int index, int64_t value);

  const Database& database_;
  sqlite3_stmt* statement_;
  int column_ = 0;
};

class Database {
 public:
  enum class Access : uint8_t { kRead, kWrite };

  // The file must exist. `name` is what messages call it.
  Database(const std::string& path, std::string name, Access access);
  // Writes to a file that nobody else can open yet, and makes no journal beside it.
  Database(int fd, std::string name);

  // An empty database in a memory file.
  explicit Database(std::string name);

  // While another process has the file locked, `should_retry` is asked again and again whether to
  // go on waiting. It does the sleeping, and must not throw. Without one, we wait for ten seconds.
  void on_locked(std::function<bool()> should_retry);
  // False if a reader is in the way. The transaction then stays open, and nothing is lost.
  bool try_commit();

  // Several statements, without parameters.
  void execute(const std::string& script);
  // Lets a reader create TEMP tables and views, which never reach the file.
  void execute_in_memory(const std::string& script);

  // `sql` must be a literal: prepared statements are cached by its address.
  template <typename... Args>
  Rows query(const char* sql, const Args&... args) {
    Rows rows(*this, prepare(sql));
    [[maybe_unused]] int index = 0;
    (rows.bind(++index, args), ...);
    return rows;
  }

  // Returns the ID of the last row inserted.
  template <typename... Args>
  int64_t run(const char* sql, const Args&... args) {
    query(sql, args...).next();
    return last_row_id();
  }

  // Overwrites `destination` with this database.
  void copy_to(Database& destination);

  const std::string& name() const { return name_; }
  // What a database that was opened by descriptor must be given to ATTACH this one.
  const std::string& location() const { return location_; }
  [[noreturn]] void fail_damaged(std::string_view problem) const;
  [[noreturn]] void fail_last() const;

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  void open(const std::string& path, const char* vfs, Access access);
  sqlite3_stmt* prepare(const char* sql);
  int64_t last_row_id() const;

  std::string name_;
  std::string location_;
  UniqueFd memory_file_;
  std::unique_ptr<std::function<bool()>> should_retry_;  // SQLite keeps its address
  std::unique_ptr<sqlite3, Closer> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

// A recorder may be adding and removing rows. While one of these exists, it cannot commit. They do
// not nest.
class ReadLock {
 public:
  explicit ReadLock(Database& database)
      : open_statement_(database.query("SELECT id FROM main.runs")) {
    open_statement_.next();
  }

 private:
  Rows open_statement_;
};

// Runs `parse`, and reports any error from it as damage to the database's file.
template <typename Parse>
auto parse_in(const Database& database, Parse parse) {
  try {
    return parse();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kDamagedFile) throw;
    database.fail_damaged(error.what());
  }
}

}  // namespace microflow
