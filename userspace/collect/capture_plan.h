// Compiles a function's types into the list of copies that BPF makes when it samples a call.
#pragma once

#include <optional>
#include <vector>

#include "collector.h"
#include "recording/model.h"

namespace microflow {

struct BufferPlan {
  mf_buffer_plan copy{};
  // For MF_FIXED, how many bytes the type vouches for. The rest are a guess, for replay's sake.
  uint16_t named_size = 0;
};

// Of the argument registers, only those in `used` are tried as pointers that no type tells of.
std::vector<BufferPlan> plan_buffers(const Function& function, CaptureMode capture,
                                     RegisterMask used);

// The bits of rax and rdx that the declared result defines, if its place is known.
std::optional<ReturnRegisters> return_mask_of(const Signature& signature);

}  // namespace microflow
