#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>

#include "base/file.h"
#include "base/memory_map.h"

namespace microflow {

// A process that we look at from outside. Nothing here stops it or writes to it.
class Process {
 public:
  // Fails, naming the cause, if it does not exist or we may not read it.
  explicit Process(pid_t pid);

  pid_t pid() const { return pid_; }
  // Becomes readable when the process ends.
  int exit_fd() const { return pidfd_.get(); }
  bool has_exited() const { return wait_readable(pidfd_.get(), 0); }

  std::string proc_path(std::string_view name) const;
  std::string name() const;
  std::string executable() const;

  // Empty once it has exited.
  MemoryMap memory_map() const;
  bool read(Address address, std::span<uint8_t> into) const;
  std::optional<uint64_t> read_word(Address address) const;
  std::optional<uint64_t> page_size_at(Address address) const;

  // The very file that is mapped, even if its path now leads elsewhere. Not open on failure.
  UniqueFd open_mapped_file(const MapEntry& entry) const;

 private:
  pid_t pid_;
  UniqueFd pidfd_;
};

// Tells whether a process still runs the program that it ran when this was made.
class ProgramImage {
 public:
  explicit ProgramImage(const Process& process);
  bool is_current() const;

 private:
  UniqueFd maps_;
};

}  // namespace microflow
