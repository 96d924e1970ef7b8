#include "explain/core/instruction_cost.h"

#include <algorithm>

#include "binary/x86/operation.h"

namespace microflow {
namespace {

bool is_one_of(std::string_view mnemonic, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, mnemonic) > 0;
}

bool reads_memory(const TracedInstruction& traced) {
  return std::ranges::any_of(traced.operands, &MemoryOperand::reads);
}

bool writes_memory(const TracedInstruction& traced) {
  return std::ranges::any_of(traced.operands, &MemoryOperand::writes);
}

void add_flags(const Operation& operation, InstructionCost& cost) {
  constexpr uint32_t kCarry = 0x1;
  constexpr uint32_t kArithmetic = 0x8d4;
  const auto add = [](uint32_t flags, std::vector<RenamedRegister>& registers) {
    if ((flags & kCarry) != 0) registers.push_back(kCarryFlag);
    if ((flags & kArithmetic) != 0) registers.push_back(kOtherFlags);
  };
  add(operation.flags_read, cost.inputs);
  add(operation.flags_written | operation.flags_undefined, cost.outputs);
}

void add_address(const TracedInstruction& traced, InstructionCost& cost) {
  for (const MemoryOperand& operand : traced.operands) {
    for (const auto reg : {operand.base, operand.index, operand.bit_number}) {
      if (reg) cost.address_inputs.push_back(*reg);
    }
    if (operand.kind == MemoryOperand::Kind::kGathered)
      cost.address_inputs.push_back(kFirstVectorRegister + operand.indexes.number);
  }
}

// The stack engine tracks rsp during renaming, so pushes and pops do not wait for each other.
void leave_to_stack_engine(const Instruction& instruction, InstructionCost& cost) {
  if (instruction.stack_use != StackUse::kPush && instruction.stack_use != StackUse::kPop &&
      !instruction.is_call() && instruction.flow != Flow::kReturn)
    return;
  std::erase(cost.inputs, kRsp);
  std::erase(cost.outputs, kRsp);
}

// For a plain load or store, LLVM's latency is entirely that of the memory access. The load-store
// unit models the access, so the operation itself takes no time.
void make_plain_transfer(const CoreParameters& core, const TracedInstruction& traced,
                         InstructionCost& cost) {
  if (reads_memory(traced) && cost.is_vector)
    cost.load_delay = std::max<uint16_t>(cost.load_delay, cost.latency);
  cost.latency = 0;
  if (core.is_amd && !cost.is_vector) cost.ports.clear();
}

bool is_plain_transfer(const Operation& operation, const TracedInstruction& traced,
                       const InstructionCost& cost) {
  if (traced.operands.empty() || operation.is_string) return false;
  const std::string_view name = operation.mnemonic;
  if (name == "push" || name == "pop") return true;
  return (name.starts_with("mov") || name.starts_with("vmov")) &&
         (writes_memory(traced) || cost.inputs.empty());
}

// A load from such an address takes one cycle longer on some cores.
bool has_complex_address(const TracedInstruction& traced) {
  return std::ranges::any_of(traced.operands, [](const MemoryOperand& operand) {
    return operand.index && (operand.scale > 1 || operand.displacement != 0);
  });
}

bool is_locked(const Operation& operation, const TracedInstruction& traced) {
  constexpr uint8_t kLockPrefix = 0xf0;
  return writes_memory(traced) &&
         (traced.bytes.front() == kLockPrefix || operation.mnemonic == "xchg");
}

bool has_vector(const std::vector<RenamedRegister>& registers) {
  return std::ranges::any_of(registers, [](auto reg) { return reg >= kFirstMaskRegister; });
}

bool has_general(const std::vector<RenamedRegister>& registers) {
  return std::ranges::any_of(registers, [](auto reg) { return reg <= kOtherFlags; });
}

// Corrects LLVM's figures where latency and throughput measured on the real CPU contradict them.
void correct_for_zen(const CoreParameters& core, const SchedulingModel& model,
                     const Operation& operation, InstructionCost& cost) {
  const std::string_view name = operation.mnemonic;
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  // The core performs two scalar stores a cycle, or one vector store.
  for (PortUse& use : cost.memory_ports)
    use.cycles = cost.is_vector && use.ports == model.ports_named("Store") ? 2 : 1;
  if (is_one_of(name, {"mov", "adc", "sbb", "mul", "imul", "mulx"})) {
    for (PortUse& use : cost.ports) use.cycles = 1;
  } else if (name.starts_with("set")) {
    cost.ports = {{model.ports_named("ALU0") | model.ports_named("ALU3")}};
  } else if (name == "lea") {
    const Operand& address = operation.operands.at(1);
    cost.slots = cost.latency = address.base && address.index && address.value != 0 ? 2 : 1;
    cost.ports = {{model.ports_named("ALU"), cost.slots}};
  } else if (name == "div" || name == "idiv") {
    // The real latency depends on the quotient, which a trace does not record. It is 9 to 17 cycles
    // for 64 bits, and up to 11 for narrower operands.
    cost.latency = operation.size == 8 ? 13 : 10;
    cost.ports = {{model.ports_named("ALU0")}, {model.ports_named("IntDivider"), 7}};
  } else if ((has("div") || has("sqrt")) && cost.is_vector && cost.ports.size() == 1) {
    const uint16_t held = std::exchange(cost.ports.front().cycles, 1);
    cost.ports.push_back({model.ports_named("FPDivider"), held});
  } else if (name == "tzcnt" && core.cpu == "znver4") {
    cost.slots = cost.latency = 1;
    cost.ports = {{model.ports_named("ALU1") | model.ports_named("ALU2")}};
  }
  // Add the delay of crossing between the general and the vector register files. A move to a
  // general register also takes most of a cycle's ALU capacity.
  const bool comes_back = has_vector(cost.inputs) && has_general(cost.outputs);
  if (comes_back) cost.ports.push_back({model.ports_named("ALU"), 3});
  if (comes_back || (has_general(cost.inputs) && has_vector(cost.outputs))) {
    const int crossing = has("cvt")                     ? 6
                         : has("movmsk") || has("kmov") ? 5
                                                        : std::min(cost.latency + 2, 5);
    cost.latency = std::max<int>(cost.latency, crossing);
  }
}

// LLVM gives every division on Intel's cores the time of a 128-bit dividend on Skylake, which
// compilers hardly ever emit. These figures are only a shape for the measured ones to fill in.
void correct_intel_division(const CoreParameters& core, const SchedulingModel& model,
                            const Operation& operation, InstructionCost& cost) {
  const PortMask divider = model.ports_named("Divider") & ~model.ports_named("FPDivider");
  if (core.is_amd || divider == 0 || !is_one_of(operation.mnemonic, {"div", "idiv"})) return;
  const bool is_wide = operation.size == 8;
  const bool is_microcoded = model.ports_named("ICXDivider") == 0;
  cost.latency = is_microcoded ? (is_wide ? 34 : 24) : (is_wide ? 15 : 12);
  if (!is_microcoded || !is_wide) cost.slots = is_microcoded ? 10 : 4;
  cost.ports = {{model.ports_named("Port0")}, {divider, static_cast<uint16_t>(cost.latency / 2)}};
}

// LLVM's models of Golden Cove lack zero idioms, and count the time that a store takes to reach the
// cache as latency.
void correct_for_golden_cove(const SchedulingModel& model, const Operation& operation,
                             const TracedInstruction& traced, InstructionCost& cost) {
  if (model.ports_named("Port11") == 0) return;
  if (writes_memory(traced)) cost.latency = std::min<uint16_t>(cost.latency, 1);
  const std::string_view name = operation.mnemonic;
  const size_t count = operation.visible_count;
  if (count < 2 || (name.find("xor") == name.npos && name != "sub") || operation.size < 4) return;
  const Operand& left = operation.operands[count - 2];
  const Operand& right = operation.operands[count - 1];
  if (!traced.operands.empty() || left.kind != right.kind || left.number != right.number) return;
  cost.latency = 0;
  cost.inputs.clear();
  cost.ports.clear();
}

// Register renaming eliminates such a move, but only LLVM's Zen models know that.
bool is_register_copy(const Operation& operation, const TracedInstruction& traced,
                      const InstructionCost& cost) {
  std::string_view name = operation.mnemonic;
  if (operation.is_vex && name.starts_with('v')) name.remove_prefix(1);
  return is_one_of(name, {"mov", "movaps", "movapd", "movdqa", "movdqu"}) &&
         traced.operands.empty() && cost.inputs.size() == 1 && cost.inputs != cost.outputs;
}

}  // namespace

InstructionCost cost_on(const CoreParameters& core, const SchedulingModel& model,
                        const TracedInstruction& traced) {
  InstructionCost cost = model.cost_of(traced);
  const Operation operation =
      decode_operation(traced.bytes, traced.instruction.address).value_or(Operation());
  const std::string_view name = operation.mnemonic;
  if (is_one_of(name, {"nop", "endbr64", "vzeroupper"})) return {.latency = 0};
  if (is_plain_transfer(operation, traced, cost)) make_plain_transfer(core, traced, cost);
  if (is_register_copy(operation, traced, cost)) {
    cost.latency = 0;
    cost.ports.clear();
  }
  add_flags(operation, cost);
  add_address(traced, cost);
  leave_to_stack_engine(traced.instruction, cost);
  // Allow for micro-fusion. LLVM's Intel models count a load separately from its operation, and a
  // store's address separately from its data, but each pair takes one slot.
  if (!core.is_amd) {
    const int fused = (reads_memory(traced) ? 1 : 0) + (writes_memory(traced) ? 1 : 0);
    cost.slots = std::max(1, cost.slots - fused);
  }
  if (has_complex_address(traced) && !cost.is_vector && core.load_latency.front() == 4)
    ++cost.load_delay;
  if (core.cpu == "znver3" || core.cpu == "znver4") correct_for_zen(core, model, operation, cost);
  correct_intel_division(core, model, operation, cost);
  correct_for_golden_cove(model, operation, traced, cost);
  if (is_locked(operation, traced)) cost.latency = core.is_amd ? 7 : 18;
  cost.loads = reads_memory(traced);
  cost.stores = writes_memory(traced);
  cost.is_prefetch = name.starts_with("prefetch");
  cost.is_fence = is_one_of(name, {"lfence", "mfence", "cpuid", "rdtscp", "syscall"});
  if (traced.is_repeated) {
    constexpr uint16_t kStartUpCycles = 20;
    cost.is_repeated = cost.is_guess = true;
    cost.slots = cost.latency = kStartUpCycles;
    cost.ports.clear();
  }
  return cost;
}

void fuse_if_possible(const CoreParameters& core, DecodedInstruction& first,
                      DecodedInstruction& branch) {
  if (!branch.instruction.condition || first.cost.slots != 1) return;
  const auto operation = decode_operation(first.bytes, first.instruction.address);
  if (!operation) return;
  const auto has = [&](Operand::Kind kind) {
    return std::ranges::count(operation->operands, kind, &Operand::kind) > 0;
  };
  const bool compares = is_one_of(operation->mnemonic, {"cmp", "test"});
  const bool computes = is_one_of(operation->mnemonic, {"add", "sub", "and", "inc", "dec"}) &&
                        core.cpu != "znver2" && !has(Operand::Kind::kMemory);
  if ((!compares && !computes) || (has(Operand::Kind::kMemory) && has(Operand::Kind::kImmediate)))
    return;
  first.cost.ports = std::exchange(branch.cost.ports, {});
  branch.cost.slots = branch.cost.latency = 0;
}

}  // namespace microflow
