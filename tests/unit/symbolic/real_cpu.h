// Runs one instruction on this CPU, from any state.
#pragma once

#include <array>

#include "base/address.h"
#include "model/registers.h"

namespace microflow {

struct CpuState {
  std::array<uint64_t, kRegisterCount> general{};
  std::array<std::array<uint64_t, 4>, kRegisterCount> vectors{};
  uint64_t flags = 0;
  std::array<uint64_t, 32> memory{};
};

class RealCpu {
 public:
  RealCpu();
  RealCpu(const RealCpu&) = delete;
  RealCpu& operator=(const RealCpu&) = delete;
  ~RealCpu();

  // Where CpuState::memory is during a run. It starts a page.
  Address memory_address() const;
  // Returns the signal that the instruction raised, or 0.
  int run(ByteView instruction, CpuState& state);

 private:
  struct Area;
  Area* area_;
};

}  // namespace microflow
