// Puts what the new build did back into the recorded layout, member by member, so that it can be
// compared with what the baseline did.
#pragma once

#include "replay/layouts/converted_memory.h"
#include "replay/memory/call_effects.h"

namespace microflow {

struct RestoredEffects {
  CallEffects effects;
  // The members whose values have no equivalent in the recorded layout, each with the reason.
  std::map<std::string, std::string> problems;
  std::string doubt;  // as in FoundObjects
};

// `result_parts` are the parts of the function's result, at the slots of their registers.
RestoredEffects restore_layout(ConvertedMemory& memory,
                               const std::vector<TypedObject>& result_parts,
                               const CallEffects& baseline, CallEffects changed);

}  // namespace microflow
