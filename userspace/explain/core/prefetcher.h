// Models two hardware prefetchers: one follows each instruction's stride, and the other follows
// streams of misses on adjacent lines. A prefetch changes when a line arrives, but not what the
// caches hold.
#pragma once

#include <array>

#include "explain/core/machine_state.h"

namespace microflow {

class Prefetcher {
 public:
  explicit Prefetcher(const CoreParameters& core);

  void see_access(uint64_t instruction, Address address, StepIndex step);
  // If the missed line had been prefetched, records in `miss` which step triggered that.
  void see_miss(LineMiss& miss);

 private:
  struct Stride {
    uint64_t instruction = 0;
    Address last;
    int64_t bytes = 0;
    int64_t repeats = 0;
  };
  struct Stream {
    uint64_t last_line = 0;
    int64_t length = 0;
  };
  struct Request {
    uint64_t line = 0;
    StepIndex step = LineMiss::kOnDemand;
    uint8_t lines_apart = 1;
  };

  Request& request_for(uint64_t line);
  void ask_for(const Request& request);

  int64_t lines_ahead_;
  std::array<Stride, 61> strides_;
  std::array<Stream, 16> streams_;
  size_t oldest_stream_ = 0;
  std::array<Request, 509> requests_;
};

}  // namespace microflow
