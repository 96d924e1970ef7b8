// Control flow as a stream of taken branches, whether it comes from Intel PT or from a replay.
#pragma once

#include <cstdint>
#include <string>

namespace microflow {

// A function. All of an object's code that has no known function is one more, without a start.
struct Routine {
  std::string symbol;  // empty if it has none
  uint64_t start = 0;
  std::string object;   // its file's path
  uint64_t origin = 0;  // where the start of that file would be in memory
};

struct CodePlace {
  uint64_t address = 0;
  const Routine* routine = nullptr;  // one for each function, so they compare by address

  bool is_known() const { return routine->start != 0; }
  bool is_start() const { return address == routine->start; }
  uint64_t file_offset() const { return address - routine->origin; }
  // Of its function, as people write it.
  std::string name() const;
  // With the offset.
  std::string text() const;
};

enum class BranchKind : uint8_t {
  kCall,
  kReturn,
  kJump,
  kPause,   // tracing stops at `from`, as when the thread enters the kernel
  kResume,  // and starts at `to`
  // The decoder's errors, which have no places:
  kNoCode,
  kOverflow,
  kLost,
};

struct Branch {
  BranchKind kind = BranchKind::kJump;
  int64_t time = 0;  // or a count of instructions
  CodePlace from;
  CodePlace to;
};

}  // namespace microflow
