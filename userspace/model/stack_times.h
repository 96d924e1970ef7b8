// Where a function's slow calls and its typical calls spent their time, by stack.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/tail.h"

namespace microflow {

enum class FrameKind : uint8_t {
  kNamed,
  kUnnamed,  // a function without a symbol, or generated code
  kRuntime,  // in the C library, or in a language's own library
  kKernel,
};

// One frame in a tree of stacks. The recorded function is the root.
struct StackFrame {
  RowId caller = 0;  // 0 at the root, and otherwise less than the frame's own ID
  std::string function;
  std::string source;  // "file.c:12", or nothing
  FrameKind kind = FrameKind::kNamed;
  std::string probe_name;  // what `record -e` takes for it; empty if it cannot be probed
};

enum class Evidence : uint8_t {
  kSlowCall,  // a part of one slow call that the probes timed
  // Time that must have been in a slow call: a long wait, or timer samples in a row. Stalls are
  // seen whether or not the probes are in, and their time is left out of the timed calls' parts.
  kStall,
  kTypical,  // samples of timed calls that were not slow
};

// Times are dealt into this many batches by when they happened, so that they can be resampled.
inline constexpr int kBatchCount = 64;

struct StackTime {
  Evidence evidence = Evidence::kTypical;
  RowId call = 0;  // for kSlowCall
  int batch = 0;
  Cause cause = Cause::kOnCpu;
  std::string system_call;
  std::string party;  // who woke the thread, or took its CPU
  RowId frame = 0;    // the innermost; 0 if the stack is not known
  int64_t duration_ns = 0;
  uint64_t count = 0;  // of timer samples in a slow call, or of the stalls that began here
};

// In place of a party, for time on the CPU during which the timer did not come.
inline constexpr std::string_view kNoTimer = "no timer";

// One stall, with the cause and the stack that have most of its time.
struct Stall {
  RowId id = 0;
  int64_t start_ns = 0;     // since the run began
  int64_t duration_ns = 0;  // its call took at least this long
  int thread = 0;
  Cause cause = Cause::kOnCpu;
  std::string system_call;
  std::string party;
  RowId frame = 0;
};

struct StackTimes {
  std::map<RowId, StackFrame> frames;
  std::vector<StackTime> times;
  std::vector<Stall> stalls;  // only the longest are kept; `times` has the time of all
};

const char* name_of(FrameKind kind);
const char* name_of(Evidence evidence);
FrameKind parse_frame_kind(std::string_view name);
Evidence parse_evidence(std::string_view name);

}  // namespace microflow
