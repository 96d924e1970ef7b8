// Applies what has been measured of this CPU's instructions to LLVM's scheduling model.
//
// One member of each common family of instructions is timed, and stands for the others. Its latency
// replaces LLVM's. If it runs more often in a cycle than LLVM's ports allow, the model gets more
// ports, which is how a table for one CPU can stand in for its wider successor.
#pragma once

#include <map>
#include <string_view>

#include "explain/core/scheduling_model.h"

namespace microflow {

// Such as "shift" or "div64". It is empty for an instruction that is in no family.
std::string_view family_of(const TracedInstruction& traced);

class OperationFamilies {
 public:
  OperationFamilies(const CoreParameters& core, const SchedulingModel& model);

  void adjust(const TracedInstruction& traced, InstructionCost& cost) const;
  // LLVM's ports, and those that have been added.
  const std::vector<std::string>& port_names() const { return port_names_; }

 private:
  struct Family {
    uint16_t latency = 0;
    uint16_t slots = 0;                   // of its example
    std::vector<PortUse> ports;           // likewise
    std::map<PortMask, uint16_t> cycles;  // for which it holds one of those ports, if not LLVM's
  };

  PortMask widened(PortMask ports) const;
  void widen(PortMask ports, int count, PortMask around);

  std::vector<std::string> port_names_;
  std::map<std::string_view, Family> families_;
  std::map<PortMask, PortMask> added_ports_;  // for each of LLVM's groups that is too small
};

}  // namespace microflow
