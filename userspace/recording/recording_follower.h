// Follows a recording while it is being written, and says what each look finds to be new.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/tail.h"
#include "recording/recording.h"

namespace microflow {

struct StallTotals {
  uint64_t count = 0;
  uint64_t ns = 0;
};

// What has been added for the functions of one name.
struct FunctionNews {
  CallCounts counts;
  std::vector<CpuHistogram> histograms;
  // Timed calls that set off --tail, by their main causes. In time, these three add up to
  // `counts.slow`.
  std::map<Cause, uint64_t> slow_calls;
  uint64_t recorders_slow_calls = 0;
  uint64_t unexamined_slow_calls = 0;
  std::map<Cause, StallTotals> stalls;
  std::optional<int64_t> threshold_ns;  // the latest
};

struct RecordingNews {
  std::string build_id;
  RunTimes times;  // without `first_ns` and `last_ns`
  std::map<std::string, FunctionNews> functions;
};

// It is for a file with one run, and keeps it open only during a look.
class RecordingFollower {
 public:
  explicit RecordingFollower(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  // If this fails, the next look finds what this one would have.
  RecordingNews look(bool is_last);

 private:
  // Totals up to the latest look.
  struct FunctionSeen {
    uint64_t slow = 0;
    uint64_t slow_accounted = 0;
    std::map<Cause, StallTotals> stalls;
  };

  void read_function(Recording& recording, const Function& function, bool is_last,
                     FunctionSeen& seen, FunctionNews& news) const;

  std::string path_;
  RowId last_interval_ = 0;
  RowId last_call_ = 0;
  std::map<RowId, FunctionSeen> seen_;
};

}  // namespace microflow
