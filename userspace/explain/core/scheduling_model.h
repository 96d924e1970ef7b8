// LLVM's description of a CPU. Nothing else sees LLVM's headers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "mfir/decoded_call.h"

namespace microflow {

// After the general registers. The carry flag is renamed apart from the others.
inline constexpr RenamedRegister kCarryFlag = 16;
inline constexpr RenamedRegister kOtherFlags = 17;
inline constexpr RenamedRegister kX87Stack = 18;
inline constexpr RenamedRegister kFirstMaskRegister = 24;
inline constexpr RenamedRegister kFirstMmxRegister = 32;
inline constexpr RenamedRegister kFirstVectorRegister = 48;

std::string host_cpu_name();

class SchedulingModel {
 public:
  explicit SchedulingModel(const std::string& cpu);
  ~SchedulingModel();

  // As LLVM has it, but with the load taken out of the latency, and without the flags.
  InstructionCost cost_of(const TracedInstruction& traced) const;
  const std::vector<std::string>& port_names() const;
  // Those whose names hold `part`.
  PortMask ports_named(std::string_view part) const;

 private:
  class Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace microflow
