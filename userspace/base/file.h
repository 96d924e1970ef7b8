// Scope guards for file descriptors and memory mappings, and helpers for reading files.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace microflow {

// Device and inode.
using FileId = std::pair<uint64_t, uint64_t>;

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset();

 private:
  int fd_ = -1;
};

struct Pipe {
  Pipe();

  UniqueFd read_end;
  UniqueFd write_end;
};

class MemoryMapping {
 public:
  MemoryMapping() = default;
  // Maps the first `size` bytes of `fd`, shared.
  MemoryMapping(int fd, size_t size, int protection);
  MemoryMapping(MemoryMapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MemoryMapping& operator=(MemoryMapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryMapping();

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(bytes_.data());
  }

 private:
  std::span<uint8_t> bytes_;
};

UniqueFd open_file(const std::string& path, int flags = O_RDONLY);
// Opens a path that the target process controls, and which therefore cannot be trusted. Returns a
// closed descriptor unless the path is a regular file and, if `inode` is given, has that inode.
UniqueFd open_if_regular(const std::string& path, std::optional<uint64_t> inode = std::nullopt);
uint64_t file_size(int fd);

// Reads until `into` is full or the file ends, and returns the count.
size_t read_at(int fd, uint64_t offset, std::span<uint8_t> into);

// These read the small files and links of /proc and /sys, which are often absent. They return
// nullopt on any error.
std::optional<std::string> try_read_text(const std::string& path);
std::optional<std::string> try_read_link(const std::string& path);

// Waits for input, a hang-up or an error on `fd`. Returns false on a time-out.
bool wait_readable(int fd, int64_t timeout_ns);

}  // namespace microflow
