// Finds breakpoints in the recorded processes that are not ours, such as those of bpftrace or of a
// second recorder. A call that runs into one takes microseconds longer, and we time that too.
//
// To write a breakpoint, the kernel gives the process a private copy of that page of code. So
// /proc/PID/pagemap shows which few pages to compare with their file, and that they are in memory.
// Probes that come and go between two looks are missed, and so is one where we have our own.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "record/uprobes/probe_set.h"
#include "target/object_cache.h"

namespace microflow {

// Only the session's thread may use it, because it shares `objects` with the session.
class ForeignProbes {
 public:
  // With `is_exit_ours`, a breakpoint at _exit() is taken for ExitStop's.
  ForeignProbes(const ProcessTable& processes, const ProbeSet& ours, ObjectCache& objects,
                bool is_exit_ours)
      : processes_(processes), ours_(ours), objects_(objects), is_exit_ours_(is_exit_ours) {}

  // Before we have attached anything, a breakpoint at one of our own sites is somebody else's too.
  void look_before_attaching();
  // Looks at the next process in turn, unless that would take more than a small share of our time.
  void look_if_due();

  // A note on all that has been found, if there is more than when one was last taken.
  std::optional<std::string> take_note();

 private:
  struct CodeMap {
    MemoryMap entries;
    // By the start of the entry, for those with private pages. Null if it is no ELF file.
    std::map<Address, std::shared_ptr<const Object>> objects;
    int64_t read_ns = 0;
  };

  void look_at(uint32_t number, const Process& process, bool may_be_ours);
  void compare_page(const Process& process, const MapEntry& entry, const Object& object,
                    Address page, bool may_be_ours);

  const ProcessTable& processes_;
  const ProbeSet& ours_;
  ObjectCache& objects_;
  bool is_exit_ours_;
  std::map<uint32_t, CodeMap> code_maps_;  // by process number
  uint32_t last_number_ = 0;
  int64_t due_ns_ = 0;
  std::set<std::string> places_;
  size_t places_noted_ = 0;
};

}  // namespace microflow
