// Wraps LLVM's scheduling model of a CPU, so that the rest of the code needs no LLVM headers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "explain/core/decoded_call.h"

namespace microflow {

// These follow the general registers. The carry flag is renamed separately from the other flags.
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

  // LLVM's cost, except that the latency excludes the load, and the flags are not listed among the
  // inputs and outputs.
  InstructionCost cost_of(const TracedInstruction& traced) const;
  const std::vector<std::string>& port_names() const;
  // The ports whose names contain `part`.
  PortMask ports_named(std::string_view part) const;

 private:
  class Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace microflow
