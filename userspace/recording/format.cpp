#include "recording/format.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include <memory>

#include "base/embed.h"
#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

MICROFLOW_EMBED(recording_schema_1, "userspace/recording/schema/1.sql")
MICROFLOW_EMBED(recording_schema_2, "userspace/recording/schema/2.sql")
MICROFLOW_EMBED(recording_schema_3, "userspace/recording/schema/3.sql")

namespace microflow {
namespace {

constexpr size_t kHeaderSize = 100;
constexpr std::string_view kSqliteMagic = "SQLite format 3";

uint32_t header_field(ByteView header, size_t offset) {
  return __builtin_bswap32(load<uint32_t>(header, offset).value_or(0));
}

// Diagnoses common problems from the file's header. SQLite would say only "malformed" or "not a
// database" for all of them.
void check_header(const std::string& path) {
  const UniqueFd fd = open_file(path);
  struct stat status {};
  if (::fstat(fd.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    if (S_ISDIR(status.st_mode))
      fail("{} is a folder, not a regular file: give one of its recordings, or `merge` them", path);
    fail("{} is not a regular file, so it cannot be a recording", path);
  }
  const uint64_t size = status.st_size;
  if (size == 0) fail("{} is empty", path);
  std::array<uint8_t, kHeaderSize> header{};
  read_at(fd.get(), 0, header);
  if (as_text(header).starts_with("PERFILE2")) {
    fail("{} is from `perf record`, not `perf microflow record`", path);
  }
  if (!as_text(header).starts_with(kSqliteMagic.substr(0, size)))
    fail("{} is not a recording", path);
  if (size < kHeaderSize) fail("{} is truncated: it ends inside its header", path);
  if (header_field(header, 68) != kApplicationId) {
    fail("{} is another program's SQLite database, not a recording", path);
  }
  if (const uint32_t version = header_field(header, 60); version < 1 || version > kFormatVersion) {
    fail("{} has format version {}, and this perf microflow reads versions 1 to {}{}", path,
         version, kFormatVersion, version > kFormatVersion ? "; install a newer release" : "");
  }
  const uint64_t expected = uint64_t{header_field(header, 16) >> 16} * header_field(header, 28);
  const bool mid_commit = ::access((path + "-journal").c_str(), F_OK) == 0;
  if (file_size(fd.get()) < expected && !mid_commit) {
    fail("{} is truncated: it has {} of its {} bytes", path, format_count(size),
         format_count(expected));
  }
}

int64_t version_of(Database& database) {
  Rows row = database.query("PRAGMA user_version");
  row.next();
  return row.integer();
}

void migrate(Database& database) {
  // The script at index N takes a database from version N to version N + 1.
  const std::array<ByteView, kFormatVersion> scripts = {recording_schema_1(), recording_schema_2(),
                                                        recording_schema_3()};
  for (size_t version = version_of(database); version < scripts.size(); ++version) {
    database.execute(fmt::format("BEGIN; {}; PRAGMA user_version = {}; COMMIT",
                                 as_text(scripts.at(version)), version + 1));
  }
}

}  // namespace

void create_schema(Database& database, int page_size) {
  database.execute(
      fmt::format("PRAGMA page_size = {}; PRAGMA application_id = {}", page_size, kApplicationId));
  migrate(database);
}

Database open_recording(const std::string& path) {
  check_header(path);
  Database file(path, path, Database::Access::kRead);
  if (version_of(file) == kFormatVersion) return file;
  Database copy(path);
  file.copy_to(copy);
  migrate(copy);
  copy.execute("PRAGMA query_only = 1");
  return copy;
}

Bytes compress(ByteView bytes) {
  constexpr int kLevel = 3;
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  &ZSTD_freeCCtx);
  Bytes packed(ZSTD_compressBound(bytes.size()));
  const size_t size = ZSTD_compressCCtx(context.get(), packed.data(), packed.size(), bytes.data(),
                                        bytes.size(), kLevel);
  if (ZSTD_isError(size) != 0) fail("cannot compress: {}", ZSTD_getErrorName(size));
  packed.resize(size);
  return packed;
}

bool decompress(ByteView packed, std::span<uint8_t> into) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  &ZSTD_freeDCtx);
  return ZSTD_decompressDCtx(context.get(), into.data(), into.size(), packed.data(),
                             packed.size()) == into.size();
}

uint64_t hash_of(ByteView bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace microflow
