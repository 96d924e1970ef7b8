// Measures what stubs cost, by running them on an empty function in the recorder itself.
#pragma once

#include "record/patch/stub_memory.h"

namespace microflow {

// For one thread at a time.
class StubTimer {
 public:
  StubTimer();

  struct Cost {
    double floor_ns = 0;  // the latency that the stubs report
    double total_ns = 0;  // the whole call, as its caller sees it
  };
  // On the calling thread's CPU. It takes a few microseconds.
  Cost measure();

 private:
  StubMemory memory_;
  MemoryMapping area_;
  void (*function_)() = nullptr;
};

}  // namespace microflow
