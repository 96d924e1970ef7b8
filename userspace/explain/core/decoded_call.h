// The model's input: a trace with the cost of each instruction. It holds no pointers into the
// tracer, so it can outlive it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "explain/core/core_parameters.h"
#include "sandbox/trace/trace.h"

namespace microflow {

// Bit N stands for DecodedCall::port_names[N]. A divider counts as a port.
using PortMask = uint64_t;

struct PortUse {
  PortMask ports = 0;  // any one of them will do
  uint16_t cycles = 1;
};

// Anything that carries a dependency. The general registers keep their usual numbers, and the flags
// and other registers follow them (see scheduling_model.h).
using RenamedRegister = uint8_t;
inline constexpr size_t kRenamedRegisterCount = 80;

struct InstructionCost {
  uint16_t slots = 1;       // 0 for a branch that is fused with the instruction before it
  uint16_t latency = 1;     // not counting the latency of its load
  uint16_t load_delay = 0;  // extra cycles that its load takes over a plain one
  bool is_vector = false;   // it waits in the vector scheduler
  bool is_float_addition = false;
  bool loads = false;
  bool stores = false;
  bool is_prefetch = false;  // nothing waits for its load
  bool is_fence = false;     // it runs after all earlier instructions, and before all later ones
  bool is_guess = false;     // LLVM's scheduling model has no reliable figures for it
  bool is_repeated = false;  // a rep string instruction, whose time depends on its bytes
  std::vector<RenamedRegister> address_inputs;
  std::vector<RenamedRegister> inputs;
  std::vector<RenamedRegister> outputs;
  std::vector<PortUse> memory_ports;
  std::vector<PortUse> ports;

  bool needs_scheduler() const { return !ports.empty() || !memory_ports.empty(); }
};

struct DecodedInstruction {
  Instruction instruction;
  Bytes bytes;
  InstructionCost cost;
  // What a Counterfactual knows it by. This is its address, unless it is library code, which has a
  // copy for each place that it is called from.
  uint64_t site = 0;
};

// A step is one execution of an instruction. Steps are numbered from 0 within a call.
using StepIndex = uint32_t;
// An index into DecodedCall::instructions.
using InstructionIndex = uint32_t;

struct CallImage;

struct DecodedCall {
  // The largest number of steps whose timeline fits in 2 GB.
  static constexpr StepIndex kMostSteps = 10'000'000;

  std::vector<DecodedInstruction> instructions;  // one for each site
  std::vector<InstructionIndex> steps;
  std::vector<Access> accesses;  // in the order of their steps
  std::vector<std::string> port_names;
  bool is_whole = true;  // false if it was truncated, by the tracer or at kMostSteps
  std::shared_ptr<const CallImage> image;  // without it, no wrong path is followed

  const DecodedInstruction& at(StepIndex step) const { return instructions[steps[step]]; }
};

// Takes the step's own items off the front of `later`, which is ordered by step.
template <typename Item>
std::span<const Item> take_items_of(StepIndex step, std::span<const Item>& later) {
  size_t count = 0;
  while (count < later.size() && later[count].step == step) ++count;
  return std::exchange(later, later.subspan(count)).first(count);
}

}  // namespace microflow
