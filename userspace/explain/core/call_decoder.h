#pragma once

#include <map>
#include <memory>

#include "mfir/decoded_call.h"

namespace microflow {

class SchedulingModel;

// Gives traces their instruction costs. Making one takes milliseconds, so keep it.
class CallDecoder {
 public:
  explicit CallDecoder(CoreParameters core);
  ~CallDecoder();

  // The trace needs TraceDetail::kAccesses.
  DecodedCall decode(const Trace& trace, StepIndex most_steps = DecodedCall::kMostSteps);

 private:
  DecodedInstruction decode(const TracedInstruction& traced);

  CoreParameters core_;
  std::unique_ptr<SchedulingModel> model_;
  std::map<Bytes, InstructionCost> costs_;
};

}  // namespace microflow
