// What a recording holds about its slowest calls. recording/schema/ says how it is stored.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/model.h"

namespace microflow {

enum class Cause : uint8_t {
  kOnCpu,
  kBlocked,
  kPreempted,
  kThrottled,
  kPageFault,
  kSyscall,
  kInterrupt,
};
inline constexpr size_t kCauseCount = 7;

enum class PathSource : uint8_t { kPt, kReplayed };

const char* name_of(Cause cause);
const char* name_of(PathSource source);
Cause parse_cause(std::string_view name);
PathSource parse_path_source(std::string_view name);

struct TailWatch {
  std::string trigger;                  // as given
  std::optional<int64_t> threshold_ns;  // the latest
  uint64_t triggered = 0;               // calls over it, kept or not
  // How many of those were dropped by the rate limit or for lack of room.
  uint64_t lost = 0;
};

struct CauseShare {
  Cause cause = Cause::kOnCpu;
  std::string detail;  // of this cause's longest span
  int64_t duration_ns = 0;
  uint64_t count = 0;  // how many spans had this cause
};

struct TailSpan {
  int64_t start_ns = 0;  // since the call began
  int64_t duration_ns = 0;
  Cause cause = Cause::kOnCpu;
  std::string detail;
  int cpu = 0;
};

struct Caller {
  Address return_address;
  std::string name;
};

struct PathFrame {
  int depth = 0;
  std::string name;  // for a gap, the reason
  // Nanoseconds from Intel PT, instructions from a replay. Negative before the call began.
  int64_t start = 0;
  int64_t end = 0;
  bool is_gap = false;

  bool operator==(const PathFrame&) const = default;
};

// The way that a slow call went. The call is the last frame of depth 0; any before it are the
// history of its thread.
struct CallPath {
  PathSource source = PathSource::kReplayed;
  double coverage = 0;            // the share of the call that it shows
  std::string divergence;         // where it leaves a typical call's path, in words
  std::vector<PathFrame> frames;  // parents first, in order of time
};

// Returns the index of the call's own frame. Earlier frames are the thread's history.
size_t call_frame_of(const CallPath& path);

struct Tail {
  RowId call = 0;
  int64_t threshold_ns = 0;
  std::optional<int64_t> perf_start_ns;
  bool spans_cut = false;
  bool is_recorders_fault = false;  // it would not have been slow without the recorder

  std::vector<CauseShare> causes;  // largest first, and never empty
  std::vector<TailSpan> spans;     // time outside them was on-cpu, unless they were cut
  std::vector<Caller> callers;     // innermost first
  std::optional<CallPath> path;

  int64_t latency_ns() const;
};

}  // namespace microflow
