#pragma once

#include <deque>
#include <set>

#include "mfir/call_decoder.h"
#include "recording/summary.h"
#include "replay/call_memory.h"
#include "replay/footprint.h"
#include "replay/recorded_memory.h"

namespace microflow {

// The first calls of a function that replay, checked and traced. They are among `ids`, if it has
// any.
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
