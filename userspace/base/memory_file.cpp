#include "base/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

namespace microflow {

UniqueFd memory_file(const char* name, std::string_view contents) {
  UniqueFd fd(::memfd_create(name, MFD_CLOEXEC));
  while (fd && !contents.empty()) {
    const ssize_t written = ::write(fd.get(), contents.data(), contents.size());
    if (written <= 0) break;
    contents.remove_prefix(written);
  }
  if (!fd || !contents.empty()) fail_errno("cannot create {}", name);
  return fd;
}

}  // namespace microflow
