// The step between the tracer and the core model.
#pragma once

#include <map>
#include <memory>

#include "explain/core/decoded_call.h"

namespace microflow {

class OperationFamilies;
class SchedulingModel;

// Turns traces into the model's input, by looking up each instruction's cost. Constructing a
// decoder takes milliseconds, so reuse it.
class CallDecoder {
 public:
  explicit CallDecoder(CoreParameters core);
  ~CallDecoder();

  // The trace needs TraceDetail::kAccesses.
  DecodedCall decode(const Trace& trace, StepIndex most_steps = DecodedCall::kMostSteps);
  DecodedInstruction decode(const TracedInstruction& traced);

 private:
  CoreParameters core_;
  std::unique_ptr<SchedulingModel> model_;
  std::unique_ptr<OperationFamilies> families_;
  std::map<Bytes, InstructionCost> costs_;
};

}  // namespace microflow
