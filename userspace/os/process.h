#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/memory_map.h"

namespace microflow {

// Where the kernel put a program. It changes at an exec, unless addresses are not randomised and
// the new program and its arguments have the old ones' sizes.
struct ProgramLayout {
  uint64_t code_start = 0;
  uint64_t code_end = 0;
  uint64_t stack_start = 0;

  bool operator==(const ProgramLayout&) const = default;
};

// A process that we look at from outside. Nothing here stops it or writes to it.
class Process {
 public:
  // Fails, naming the cause, if it does not exist or we may not read it.
  explicit Process(pid_t pid);
  // Null instead of failing.
  static std::shared_ptr<const Process> try_open(pid_t pid);

  pid_t pid() const { return pid_; }
  // Becomes readable when the process ends.
  int exit_fd() const { return pidfd_.get(); }
  bool has_exited() const { return wait_readable(pidfd_.get(), 0); }

  std::string proc_path(std::string_view name) const;
  std::string name() const;
  std::string executable() const;
  // A line of /proc/PID/status.
  std::string status_field(std::string_view key) const;
  std::string environment_variable(std::string_view name) const;

  // Both are empty once it has exited.
  ProgramLayout layout() const;
  MemoryMap memory_map() const;
  bool read(Address address, std::span<uint8_t> into) const;
  // Returns how many it read before the first that it could not.
  size_t read_pages(const std::vector<Address>& pages, std::span<PageBytes> into) const;
  std::optional<uint64_t> read_word(Address address) const;
  // Whether that page is in memory and in its page tables.
  bool is_resident(Address page) const;
  std::optional<uint64_t> page_size_at(Address address) const;

  // The very file that is mapped, even if its path now leads elsewhere. Not open on failure.
  UniqueFd open_mapped_file(const MapEntry& entry) const;

 private:
  pid_t pid_;
  UniqueFd pidfd_;
};

// Every process that we can see, but ourselves.
std::vector<pid_t> all_pids();
std::vector<pid_t> descendants_of(pid_t ancestor);

// Tells whether a process still runs the program that it ran when this was made.
class ProgramImage {
 public:
  explicit ProgramImage(const Process& process);
  bool is_current() const;

 private:
  UniqueFd maps_;
};

}  // namespace microflow
