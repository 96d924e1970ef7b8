#include "recording/descriptor_vfs.h"

#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

// No real file can be under this, so SQLite finds no stale journal there either.
constexpr std::string_view kDescriptorPrefix = "/dev/null/descriptor/";

struct DescriptorFile {
  sqlite3_file base;
  int fd;
};

int descriptor_of(sqlite3_file* file) { return reinterpret_cast<DescriptorFile*>(file)->fd; }

std::optional<uint64_t> descriptor_in(const char* path) {
  if (path == nullptr || !std::string_view(path).starts_with(kDescriptorPrefix)) return {};
  return parse_unsigned(path + kDescriptorPrefix.size());
}

int read_descriptor(sqlite3_file* file, void* into, int size, sqlite3_int64 offset) {
  auto* bytes = static_cast<char*>(into);
  for (ssize_t done = 0; done < size;) {
    const ssize_t count = ::pread(descriptor_of(file), bytes + done, size - done, offset + done);
    if (count < 0 && errno != EINTR) return SQLITE_IOERR_READ;
    if (count > 0) done += count;
    if (count != 0) continue;
    // SQLite requires zeroes for whatever lies past the end.
    std::memset(bytes + done, 0, size - done);
    return SQLITE_IOERR_SHORT_READ;
  }
  return SQLITE_OK;
}

int write_descriptor(sqlite3_file* file, const void* from, int size, sqlite3_int64 offset) {
  const auto* bytes = static_cast<const char*>(from);
  for (ssize_t done = 0; done < size;) {
    const ssize_t count = ::pwrite(descriptor_of(file), bytes + done, size - done, offset + done);
    if (count == 0 || (count < 0 && errno == ENOSPC)) return SQLITE_FULL;
    if (count < 0 && errno != EINTR) return SQLITE_IOERR_WRITE;
    if (count > 0) done += count;
  }
  return SQLITE_OK;
}

int truncate_descriptor(sqlite3_file* file, sqlite3_int64 size) {
  return ::ftruncate(descriptor_of(file), size) == 0 ? SQLITE_OK : SQLITE_IOERR_TRUNCATE;
}

int size_of_descriptor(sqlite3_file* file, sqlite3_int64* size) {
  struct stat status {};
  if (::fstat(descriptor_of(file), &status) != 0) return SQLITE_IOERR_FSTAT;
  *size = status.st_size;
  return SQLITE_OK;
}

// The descriptor's owner syncs and closes it.
constexpr sqlite3_io_methods kDescriptorMethods = {
    .iVersion = 1,
    .xClose = [](sqlite3_file*) { return SQLITE_OK; },
    .xRead = read_descriptor,
    .xWrite = write_descriptor,
    .xTruncate = truncate_descriptor,
    .xSync = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xFileSize = size_of_descriptor,
    .xLock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xCheckReservedLock =
        [](sqlite3_file*, int* is_locked) {
          *is_locked = 0;
          return SQLITE_OK;
        },
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return 4096; },
    .xDeviceCharacteristics = [](sqlite3_file*) { return 0; }};

int open_descriptor(sqlite3_vfs* /*ours*/, const char* path, sqlite3_file* file, int flags,
                    int* granted_flags) {
  sqlite3_vfs* usual = sqlite3_vfs_find(nullptr);
  const auto fd = descriptor_in(path);
  if (!fd) return usual->xOpen(usual, path, file, flags, granted_flags);
  *reinterpret_cast<DescriptorFile*>(file) = {{&kDescriptorMethods}, static_cast<int>(*fd)};
  if (granted_flags != nullptr) *granted_flags = flags;
  return SQLITE_OK;
}

int full_path_of_descriptor(sqlite3_vfs* /*ours*/, const char* path, int size, char* into) {
  sqlite3_vfs* usual = sqlite3_vfs_find(nullptr);
  if (!descriptor_in(path)) return usual->xFullPathname(usual, path, size, into);
  sqlite3_snprintf(size, into, "%s", path);
  return SQLITE_OK;
}

}  // namespace

const char* descriptor_vfs() {
  static sqlite3_vfs vfs = [] {
    sqlite3_vfs ours = *sqlite3_vfs_find(nullptr);
    ours.zName = "microflow-descriptor";
    ours.xOpen = open_descriptor;
    ours.xFullPathname = full_path_of_descriptor;
    return ours;
  }();
  // Registering it again does no harm.
  sqlite3_vfs_register(&vfs, 0);
  return vfs.zName;
}

std::string descriptor_vfs_path(int fd) { return fmt::format("{}{}", kDescriptorPrefix, fd); }

}  // namespace microflow
