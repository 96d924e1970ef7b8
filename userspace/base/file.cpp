#include "base/file.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/clock.h"
#include "base/error.h"

namespace microflow {

void UniqueFd::reset() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

MemoryMapping::MemoryMapping(int fd, size_t size, int protection) {
  void* start = ::mmap(nullptr, size, protection, MAP_SHARED, fd, 0);
  if (start == MAP_FAILED) fail_errno("cannot map {} bytes", size);
  bytes_ = {static_cast<uint8_t*>(start), size};
}

MemoryMapping::~MemoryMapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot create a pipe");
  read_end = UniqueFd(ends[0]);
  write_end = UniqueFd(ends[1]);
}

UniqueFd open_file(const std::string& path, int flags) {
  // Without O_NONBLOCK, naming a FIFO by mistake would hang.
  UniqueFd fd(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK));
  if (!fd) fail_errno("cannot open {}", path);
  return fd;
}

// The file is first inspected through O_PATH, because opening a device can have side effects.
UniqueFd open_if_regular(const std::string& path, std::optional<uint64_t> inode) {
  const UniqueFd handle(::open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!handle || ::fstat(handle.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_ino != inode.value_or(status.st_ino)) {
    return {};
  }
  return UniqueFd(
      ::open(fmt::format("/proc/self/fd/{}", handle.get()).c_str(), O_RDONLY | O_CLOEXEC));
}

uint64_t file_size(int fd) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) fail_errno("cannot read a file's size");
  return status.st_size;
}

size_t read_at(int fd, uint64_t offset, std::span<uint8_t> into) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        ::pread(fd, into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_errno("cannot read at offset {}", offset + done);
    if (count > 0) done += count;
  }
  return done;
}

std::optional<std::string> try_read_text(const std::string& path) {
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return std::nullopt;
  std::string text;
  std::array<char, 16384> buffer{};
  while (true) {
    const ssize_t count = ::read(fd.get(), buffer.data(), buffer.size());
    if (count == 0) return text;
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) text.append(buffer.data(), count);
  }
}

std::optional<std::string> try_read_link(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return std::nullopt;
  return std::string(target.data(), size);
}

bool wait_readable(int fd, int64_t timeout_ns) {
  const int64_t deadline = monotonic_ns() + timeout_ns;
  pollfd watched{.fd = fd, .events = POLLIN, .revents = 0};
  while (true) {
    const timespec left = to_timespec(std::max<int64_t>(0, deadline - monotonic_ns()));
    const int ready = ::ppoll(&watched, 1, &left, nullptr);
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) fail_errno("cannot wait for input");
  }
}

}  // namespace microflow
