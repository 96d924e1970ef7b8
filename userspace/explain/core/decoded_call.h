// A trace with the cost of each instruction: the model's input. It outlives the tracer.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "mfir/core_parameters.h"
#include "replay/trace.h"

namespace microflow {

// Bit N stands for DecodedCall::port_names[N]. A divider counts as a port.
using PortMask = uint64_t;

struct PortUse {
  PortMask ports = 0;  // any one of them will do
  uint16_t cycles = 1;
};

// The general registers under their own numbers, then all else that carries a dependency.
using RenamedRegister = uint8_t;
inline constexpr size_t kRenamedRegisterCount = 80;

struct InstructionCost {
  uint16_t slots = 1;        // none for a branch that is fused with the instruction before it
  uint16_t latency = 1;      // without that of its load
  uint16_t load_delay = 0;   // what its load takes beyond the simplest one
  bool is_vector = false;    // it waits in the vector scheduler
  bool is_prefetch = false;  // nothing waits for its load
  bool is_fence = false;     // it runs after all earlier instructions, and before all later ones
  bool is_guess = false;     // the scheduling model does not have it
  bool is_repeated = false;  // it takes longer the more bytes it covers
  std::vector<RenamedRegister> address_inputs;
  std::vector<RenamedRegister> inputs;
  std::vector<RenamedRegister> outputs;
  std::vector<PortUse> memory_ports;
  std::vector<PortUse> ports;
};

struct DecodedInstruction {
  Instruction instruction;
  Bytes bytes;
  InstructionCost cost;
};

// Counts the instructions that a call executes, from 0.
using StepIndex = uint32_t;
// Into DecodedCall::instructions.
using InstructionIndex = uint32_t;

struct DecodedCall {
  // The most whose timeline fits in 2 GB.
  static constexpr StepIndex kMostSteps = 10'000'000;

  std::vector<DecodedInstruction> instructions;  // one for each address
  std::vector<InstructionIndex> steps;
  std::vector<Access> accesses;  // in the order of their steps
  std::vector<std::string> port_names;
  bool is_whole = true;  // or else it was cut, by the tracer or at kMostSteps

  const DecodedInstruction& at(StepIndex step) const { return instructions[steps[step]]; }
};

}  // namespace microflow
