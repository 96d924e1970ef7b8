#include "sandbox/region_check.h"

namespace microflow {

RegionUse use_of_registers(const Trace& trace) {
  constexpr uint8_t kEvexPrefix = 0x62;
  constexpr uint64_t kVectors = uint64_t{UINT32_MAX} << kRegisterCount;
  RegionUse use;
  uint64_t written = 0;
  int depth = 0;
  trace.for_each_step([&](const TraceStep& step) {
    const TracedInstruction& traced = step.traced;
    const Instruction& instruction = traced.instruction;
    const bool reads_vectors = (traced.sources & ~written & kVectors) != 0;
    written |= traced.destinations;
    use.reads_vectors |= reads_vectors;
    if (depth == 0) {
      use.reads_avx512 |= reads_vectors && traced.bytes.front() == kEvexPrefix;
      use.results |= instruction.writes;
      if (instruction.is_call() || instruction.is_system_call)
        use.results = (use.results & kCalleeSavedRegisters) | mask_of(kRax);
    }
    depth += instruction.is_call() ? 1 : instruction.flow == Flow::kReturn ? -1 : 0;
  });
  // The rest of a trace that was cut may have made a call.
  use.results &= trace.is_whole ? ~mask_of(kRsp) : kCalleeSavedRegisters;
  return use;
}

}  // namespace microflow
