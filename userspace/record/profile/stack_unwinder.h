// Turns copies of running processes' stacks into the instructions that their frames are at.
#pragma once

#include <map>
#include <unordered_map>

#include "model/profile.h"
#include "target/object_cache.h"

namespace microflow {

// One instruction. There is one of these for all processes that run it.
struct CodeSite {
  std::shared_ptr<const Object> object;  // null for code that is not from a file, such as a JIT's
  uint64_t address = 0;                  // in the object
  uint64_t function = 0;                 // where its function starts; 0 if that is not known
  FilePlace in_file;
  std::optional<FrameRule> rule;
};

struct CopiedStack {
  pid_t process = 0;
  Address instruction;
  uint64_t rsp = 0;
  uint64_t rbp = 0;
  Address address;  // of `bytes`
  ByteView bytes;
};

// The sites that it returns last as long as it does. One thread at a time may use it.
class StackUnwinder {
 public:
  explicit StackUnwinder(ObjectCache& objects) : objects_(objects) {}

  // Outermost first, as far up as the copy and the unwind tables go.
  std::vector<const CodeSite*> unwind(const CopiedStack& stack);
  // Null unless there is code at that address.
  const CodeSite* site_at(pid_t pid, Address address);

 private:
  struct KnownProcess {
    std::shared_ptr<const Process> process;  // null if it cannot be read
    std::optional<ProgramImage> image;
    MemoryMap map;
    int64_t read_ns = 0;
    std::unordered_map<uint64_t, const CodeSite*> sites;
  };

  void forget_ended_programs();
  const CodeSite* describe(KnownProcess& known, Address address);

  ObjectCache& objects_;
  std::map<pid_t, KnownProcess> processes_;
  std::map<std::pair<const Object*, uint64_t>, CodeSite> sites_;
  const CodeSite generated_{};
  const CodeSite vdso_{.in_file = {"[vdso]"}};
  int64_t checked_ns_ = 0;
};

// Whether the outermost frame is the first of its thread.
inline bool is_whole(const std::vector<const CodeSite*>& stack) {
  return !stack.empty() && stack.front()->rule && !stack.front()->rule->has_caller;
}

}  // namespace microflow
