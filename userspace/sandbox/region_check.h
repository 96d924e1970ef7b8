// What the trace of a pass through a region says about its inputs and its results. A region follows
// no calling convention, so any register can be either.
#pragma once

#include "sandbox/trace/trace.h"

namespace microflow {

struct RegionUse {
  // The registers that the region's own instructions have set, and the result of its last call.
  // What callees leave in other registers is no result, and can differ in the sandbox.
  RegisterMask results = 0;
  bool reads_vectors = false;  // before it has written them
  bool reads_avx512 = false;   // likewise, with an instruction that can see more than is captured
};

RegionUse use_of_registers(const Trace& trace);

}  // namespace microflow
