// The hardware's guesses at which lines come next: by each instruction's stride, and by runs of
// neighbouring misses. A guess changes when a line comes, but not what the caches hold.
#pragma once

#include <array>

#include "mfir/machine_state.h"

namespace microflow {

class Prefetcher {
 public:
  void see_access(uint64_t instruction, Address address, StepIndex step);
  // Returns the step that made it ask for that line, or LineMiss::kOnDemand.
  StepIndex see_miss(Address line, StepIndex step);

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
  };

  Request& request_for(uint64_t line);
  void ask_for(uint64_t line, StepIndex step);

  std::array<Stride, 61> strides_;
  std::array<Stream, 16> streams_;
  size_t oldest_stream_ = 0;
  std::array<Request, 509> requests_;
};

}  // namespace microflow
