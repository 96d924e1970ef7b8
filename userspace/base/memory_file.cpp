#include "base/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

namespace microflow {
namespace {

// MFD_EXEC, which Debian 12's headers do not have.
constexpr unsigned kExecutableMemoryFile = 0x10;

UniqueFd filled(UniqueFd fd, const char* name, std::string_view contents) {
  while (fd && !contents.empty()) {
    const ssize_t written = ::write(fd.get(), contents.data(), contents.size());
    if (written <= 0) break;
    contents.remove_prefix(written);
  }
  if (!fd || !contents.empty()) fail_errno("cannot create {}", name);
  return fd;
}

}  // namespace

UniqueFd memory_file(const char* name, std::string_view contents) {
  return filled(UniqueFd(::memfd_create(name, MFD_CLOEXEC)), name, contents);
}

UniqueFd executable_memory_file(const char* name, std::string_view contents) {
  int fd = ::memfd_create(name, MFD_CLOEXEC | kExecutableMemoryFile);
  // Before Linux 6.3 there is no such flag, and every memory file can be executed.
  if (fd < 0 && errno == EINVAL) fd = ::memfd_create(name, MFD_CLOEXEC);
  if (fd < 0 && errno == EACCES) {
    fail("cannot create {}: it runs from a memory file, which vm.memfd_noexec = 2 forbids", name);
  }
  const UniqueFd writable = filled(UniqueFd(fd), name, contents);
  // A file that is open for writing cannot be executed.
  return open_file(fmt::format("/proc/self/fd/{}", writable.get()));
}

}  // namespace microflow
