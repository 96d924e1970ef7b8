#pragma once

#include <string>
#include <vector>

#include "binary/function_search.h"
#include "collector.h"
#include "recording/model.h"

namespace microflow {

struct PlannedProbe {
  Instruction instruction;
  mf_action action{};
};

// Where one function is probed, and what is copied when a call is sampled.
struct FunctionPlan {
  FoundFunction found;
  Function function;  // as it will be stored
  std::vector<PlannedProbe> probes;
  std::vector<mf_buffer_plan> buffers;
  ProbeKind start_kind = ProbeKind::kStepped;
  bool leaves_unseen = false;
  bool needs_code = false;  // its calls are to be replayed

  // The traps that a plain call pays for, emulated and stepped.
  std::array<int, 2> traps_per_call() const;
  std::vector<ProbeSite> sites() const;
};

// `index` is the function's number in BPF.
FunctionPlan plan_probes(const FoundFunction& found, uint16_t index, CaptureMode capture);

}  // namespace microflow
