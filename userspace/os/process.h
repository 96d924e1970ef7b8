// Inspects other processes through /proc and process_vm_readv().
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "os/memory_map.h"

namespace microflow {

// Where the kernel placed a program's code and stack. An exec changes this, unless address
// randomisation is off and the new program and its arguments have the same sizes as the old ones.
struct ProgramLayout {
  uint64_t code_start = 0;
  uint64_t code_end = 0;
  uint64_t stack_start = 0;

  bool operator==(const ProgramLayout&) const = default;
};

// A process that we inspect from outside. No method stops it or writes to it. The object does not
// change after construction, so any thread may use it.
class Process {
 public:
  // Fails, naming the cause, if it does not exist or we may not read it.
  explicit Process(pid_t pid);
  // Like the constructor, but returns null instead of failing.
  static std::shared_ptr<const Process> try_open(pid_t pid);

  pid_t pid() const { return pid_; }
  // Returns a descriptor that becomes readable when the process exits.
  int exit_fd() const { return pidfd_.get(); }
  bool has_exited() const { return wait_readable(pidfd_.get(), 0); }

  std::string proc_path(std::string_view name) const;
  std::string name() const;
  std::string executable() const;
  // A line of /proc/PID/status.
  std::string status_field(std::string_view key) const;
  std::string environment_variable(std::string_view name) const;

  // Both return an empty result once the process has exited.
  ProgramLayout layout() const;
  MemoryMap memory_map() const;
  // Where brk() begins.
  Address heap_start() const;
  // Reads the process's memory without paging anything in. Returns false unless the whole range is
  // resident.
  bool read(Address address, std::span<uint8_t> into) const;
  // Reads pages that PageReader has found to be resident. Returns the number read before the first
  // failure.
  size_t read_pages(const std::vector<Address>& pages, std::span<PageBytes> into) const;
  std::optional<uint64_t> read_word(Address address) const;
  // Returns whether the page is present in the process's page tables.
  bool is_resident(Address page) const;
  std::optional<uint64_t> page_size_at(Address address) const;

  // Opens the file that is mapped, even if its path now names another file. Returns a closed
  // descriptor on failure.
  UniqueFd open_mapped_file(const MapEntry& entry) const;

 private:
  // As stat_fields_of(), but never those of a later process with the same PID.
  std::vector<uint64_t> stat_fields() const;

  pid_t pid_;
  UniqueFd pidfd_;
};

// The file that a process runs. Nothing for a kernel thread, or for a process that has ended or
// that we may not read.
std::optional<FileId> program_file_of(pid_t pid);

inline constexpr size_t kParentField = 4;
inline constexpr size_t kUserTimeField = 14;
inline constexpr size_t kStartTimeField = 22;

// The numbers in /proc/PID/stat, by their place as proc(5) counts it. All are 0 if it has gone.
// `of_main_thread` is quicker, since the kernel then need not visit every thread.
std::vector<uint64_t> stat_fields_of(pid_t pid, bool of_main_thread = true);

// Returns every visible process except this one.
std::vector<pid_t> all_pids();
std::vector<pid_t> descendants_of(pid_t ancestor);

// Detects whether a process has called exec, or exited, since this object was created.
class ProgramImage {
 public:
  explicit ProgramImage(const Process& process);
  bool is_current() const;

 private:
  UniqueFd maps_;
};

}  // namespace microflow
