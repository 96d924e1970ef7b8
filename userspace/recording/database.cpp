#include "recording/database.h"

#include <sqlite3.h>

#include <cmath>

#include "base/error.h"
#include "base/memory_file.h"
#include "recording/descriptor_vfs.h"

namespace microflow {
namespace {

// A recording may be read while it is being written.
constexpr int kLockWaitMs = 10000;

}  // namespace

Rows::~Rows() {
  if (statement_ == nullptr) return;
  sqlite3_reset(statement_);
  sqlite3_clear_bindings(statement_);
}

bool Rows::next() {
  column_ = 0;
  const int result = sqlite3_step(statement_);
  if (result != SQLITE_ROW && result != SQLITE_DONE) database_.fail_last();
  return result == SQLITE_ROW;
}

int64_t Rows::integer() {
  if (sqlite3_column_type(statement_, column_++) != SQLITE_INTEGER) fail_column("is no integer");
  return sqlite3_column_int64(statement_, column_ - 1);
}

uint64_t Rows::count() {
  const int64_t value = integer();
  if (value < 0) fail_column("is negative");
  return value;
}

double Rows::real() {
  const int type = sqlite3_column_type(statement_, column_);
  const double value = sqlite3_column_double(statement_, column_++);
  if ((type != SQLITE_FLOAT && type != SQLITE_INTEGER) || !std::isfinite(value)) {
    fail_column("is no number");
  }
  return value;
}

std::string Rows::text() { return std::string(as_text(blob())); }

ByteView Rows::blob() {
  const auto* data = static_cast<const uint8_t*>(sqlite3_column_blob(statement_, column_));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column_++))};
}

bool Rows::skip_null() {
  if (sqlite3_column_type(statement_, column_) != SQLITE_NULL) return false;
  ++column_;
  return true;
}

ByteView Rows::blob_of_size(size_t size) {
  const ByteView bytes = blob();
  if (bytes.size() != size) fail_column(fmt::format("has {} bytes and not {}", bytes.size(), size));
  return bytes;
}

void Rows::fail_column(std::string_view problem) const {
  database_.fail_damaged(
      fmt::format("a value of '{}' {}", sqlite3_column_name(statement_, column_ - 1), problem));
}

void Rows::bind_integer(int index, int64_t value) { sqlite3_bind_int64(statement_, index, value); }

void Rows::bind(int index, double value) { sqlite3_bind_double(statement_, index, value); }

// SQLite takes a null pointer for NULL, whatever the size.
void Rows::bind(int index, std::string_view value) {
  const char* data = value.empty() ? "" : value.data();
  if (sqlite3_bind_text64(statement_, index, data, value.size(), SQLITE_TRANSIENT, SQLITE_UTF8) !=
      0) {
    database_.fail_last();
  }
}

void Rows::bind(int index, ByteView value) {
  const void* data = value.empty() ? static_cast<const void*>("") : value.data();
  if (sqlite3_bind_blob64(statement_, index, data, value.size(), SQLITE_TRANSIENT) != 0) {
    database_.fail_last();
  }
}

void Database::Closer::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
void Database::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Database::Database(const std::string& path, std::string name, Access access)
    : name_(std::move(name)) {
  // The "./" keeps SQLite from taking a name such as "file:x" for a URI.
  open(path.starts_with('/') ? path : "./" + path, nullptr, access);
}

Database::Database(int fd, std::string name) : name_(std::move(name)) {
  open(descriptor_vfs_path(fd), descriptor_vfs(), Access::kWrite);
  execute("PRAGMA main.journal_mode = MEMORY");
}

Database::Database(std::string name)
    : name_(std::move(name)), memory_file_(memory_file("microflow-recording")) {
  open(descriptor_vfs_path(memory_file_.get()), descriptor_vfs(), Access::kWrite);
  execute("PRAGMA main.journal_mode = MEMORY; PRAGMA temp_store = MEMORY");
}

void Database::open(const std::string& path, const char* vfs, Access access) {
  location_ = path;
  // Readers ask for write access too, though they can do without it. SQLite needs it to roll back
  // the half-written commit of a recorder that was killed.
  sqlite3* opened = nullptr;
  const int result =
      sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, vfs);
  connection_.reset(opened);
  if (result != SQLITE_OK) fail_last();
  sqlite3_busy_timeout(opened, kLockWaitMs);
  // The file may come from anyone, so nothing in it may run.
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  // Commits survive our own death without a sync, which would compete for the target's disk.
  execute(access == Access::kRead ? "PRAGMA query_only = 1; PRAGMA temp_store = MEMORY"
                                  : "PRAGMA synchronous = OFF; PRAGMA cache_size = -16000");
}

void Database::on_locked(std::function<bool()> should_retry) {
  should_retry_ = std::make_unique<std::function<bool()>>(std::move(should_retry));
  const auto ask = [](void* function, int /*attempts*/) {
    return (*static_cast<std::function<bool()>*>(function))() ? 1 : 0;
  };
  sqlite3_busy_handler(connection_.get(), ask, should_retry_.get());
}

bool Database::try_commit() {
  const int result = sqlite3_exec(connection_.get(), "COMMIT", nullptr, nullptr, nullptr);
  if (result != SQLITE_OK && result != SQLITE_BUSY) fail_last();
  return result == SQLITE_OK;
}

void Database::execute(const std::string& script) {
  if (sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr) != 0) fail_last();
}

void Database::execute_in_memory(const std::string& script) {
  execute(fmt::format("PRAGMA query_only = 0; {}; PRAGMA query_only = 1", script));
}

void Database::copy_to(Database& destination) {
  sqlite3_backup* backup =
      sqlite3_backup_init(destination.connection_.get(), "main", connection_.get(), "main");
  if (backup == nullptr) destination.fail_last();
  const int result = sqlite3_backup_step(backup, -1);
  if (sqlite3_backup_finish(backup) != SQLITE_OK) destination.fail_last();
  if (result != SQLITE_DONE) fail("cannot copy {}: {}", name_, sqlite3_errstr(result));
}

sqlite3_stmt* Database::prepare(const char* sql) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, nullptr) != 0) fail_last();
    statement.reset(prepared);
  }
  return statement.get();
}

int64_t Database::last_row_id() const { return sqlite3_last_insert_rowid(connection_.get()); }

void Database::fail_damaged(std::string_view problem) const {
  throw Error({ErrorKind::kDamagedFile, "", fmt::format("{} is damaged: {}", name_, problem)});
}

void Database::fail_last() const {
  sqlite3* connection = connection_.get();
  const char* message = sqlite3_errmsg(connection);
  if (sqlite3_extended_errcode(connection) == SQLITE_READONLY_ROLLBACK) {
    fail("{} was cut off in the middle of a write; open it once as a user who may write to it",
         name_);
  }
  switch (sqlite3_errcode(connection)) {
    case SQLITE_FULL: fail("cannot write {}: the disk is full", name_);
    case SQLITE_BUSY: fail("{} is locked by another process", name_);
    case SQLITE_ERROR:
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB: fail_damaged(message);
    default:
      errno = sqlite3_system_errno(connection);
      if (errno != 0) fail_errno("cannot use {}: {}", name_, message);
      fail("cannot use {}: {}", name_, message);
  }
}

}  // namespace microflow
