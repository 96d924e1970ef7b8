// Reads pages of a running process without changing which of its pages are in memory.
//
// process_vm_readv() faults a page in as if the process had touched it. That can reallocate a freed
// page of shared memory, swap a page in, or copy a page that the process shares with a forked
// child. The process pays for all of these, and they count against its cgroup's limit. So each page
// is first looked up in /proc/PID/pagemap, and then read by a method that has no such effect.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "os/process.h"

namespace microflow {

// A reader is valid until the process calls exec. Only one thread may use it at a time.
class PageReader {
 public:
  struct Request {
    Address page;
    // The mapping that contains the page. If it is null, the page is read only if it is resident.
    const MapEntry* mapping = nullptr;
  };

  explicit PageReader(const Process& process);

  // Returns one page for each request. An entry is null if the page is unreadable, or could only be
  // read by bringing it back into memory. Requests in ascending order need the fewest system calls.
  std::vector<std::shared_ptr<const PageBytes>> read(const std::vector<Request>& requests);
  // Makes the look-ups for these pages now, so that reading them within the next few milliseconds
  // takes less time. If the process frees one of them meanwhile, it reads as zeroes. If it forks,
  // they stop being shared with the child.
  void look_ahead(const std::vector<Request>& requests);
  // Call this after capturing each call. A file that we keep open stays allocated even after the
  // process deletes it.
  void end_call() {
    files_.clear();
    looked_ahead_ns_ = 0;
  }

  // -1 if they could not be opened.
  int memory_fd() const { return memory_.get(); }
  int pagemap_fd() const { return pagemap_.get(); }

 private:
  enum class State : uint8_t {
    kResident,
    kCopyOnWrite,  // resident, anonymous, and shared with another process
    kAbsent,       // never touched, freed, or only in the page cache
    kSwapped,      // or in any other state in which it must not be read
  };

  struct BackingFile {
    UniqueFd fd;
    bool is_memory = false;  // shared memory, whose pages are charged to the process
  };

  std::vector<State> recent_states_of(const std::vector<Request>& requests) const;
  std::vector<State> states_of(const std::vector<Request>& requests) const;
  std::vector<State> states_without_pagemap(const std::vector<Request>& requests) const;
  const BackingFile& file_behind(const MapEntry& mapping);
  bool read_from_file(const Request& request, State state, PageBytes& into);

  const Process& process_;
  // For another user's process, opening these two files needs CAP_DAC_READ_SEARCH.
  UniqueFd pagemap_;
  UniqueFd memory_;
  std::map<std::pair<uint64_t, uint64_t>, BackingFile> files_;  // by device and inode
  std::map<Address, State> resident_;                           // as look_ahead() found them
  int64_t looked_ahead_ns_ = 0;
};

}  // namespace microflow
