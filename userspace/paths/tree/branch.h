// Control flow as a stream of taken branches, whether it comes from Intel PT or from a replay.
#pragma once

#include <cstdint>
#include <string>

namespace microflow {

// A function. All the code of an object that is in no known function counts as one more routine,
// whose `start` is 0.
struct Routine {
  std::string symbol;  // empty if it has none
  uint64_t start = 0;
  std::string object;   // its file's path
  uint64_t origin = 0;  // the address at which file offset 0 would be mapped
};

class Object;

// The function at `address`, in an object that a process has mapped under `path` from `origin` on.
Routine routine_at(uint64_t address, const Object& object, std::string path, uint64_t origin);

struct CodePlace {
  uint64_t address = 0;
  const Routine* routine = nullptr;  // unique per function, so pointers can be compared

  bool is_known() const { return routine->start != 0; }
  bool is_start() const { return address == routine->start; }
  uint64_t file_offset() const { return address - routine->origin; }
  // Returns the demangled name of the function, or its object and offset if it has no symbol.
  std::string name() const;
  // Returns the name followed by the offset within the function.
  std::string text() const;
};

enum class BranchKind : uint8_t {
  kCall,
  kReturn,
  kJump,
  kPause,   // tracing stops at `from`, as when the thread enters the kernel
  kResume,  // tracing resumes at `to`
  // The remaining kinds are decoder errors, for which `from` and `to` are not set.
  kNoCode,
  kOverflow,
  kLost,
};

struct Branch {
  BranchKind kind = BranchKind::kJump;
  int64_t time = 0;  // in nanoseconds, or in instructions for a replay
  CodePlace from;
  CodePlace to;
};

}  // namespace microflow
