// Loads calls from a recording as input for the model tests.
#pragma once

#include <deque>
#include <set>

#include "explain/core/call_decoder.h"
#include "recording/summary.h"
#include "sandbox/call_memory.h"
#include "sandbox/footprint.h"
#include "sandbox/recorded_memory.h"

namespace microflow {

// Checks and traces the first `most` replayable calls of a function. If `ids` is not empty, only
// those calls are considered.
class RecordedCalls {
 public:
  RecordedCalls(const std::string& path, const std::string& function, size_t most,
                const std::set<RowId>& ids, const CoreParameters& core);

  Workload workload;
  std::vector<Footprint> footprints;
  std::vector<DecodedCall> decoded;
  int64_t decoding_ns = 0;

 private:
  Recording recording_;
  RecordedObjects objects_;
  std::optional<RecordedMemory> memory_;
  std::deque<CheckedCall> checked_;
};

}  // namespace microflow
