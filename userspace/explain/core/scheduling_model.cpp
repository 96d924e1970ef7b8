#include "explain/core/scheduling_model.h"

#include <llvm-c/Target.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstrAnalysis.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/MCTargetOptions.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "binary/x86/assembler.h"

namespace microflow {
namespace {

constexpr const char* kTargetTriple = "x86_64-unknown-linux-gnu";
// The model that covers the most instructions. It supplies latencies that another model lacks.
constexpr const char* kFullestModel = "icelake-server";
// The placeholder latency that LLVM's models give to microcoded instructions.
constexpr int kUnmeasuredLatency = 100;

const llvm::Target& x86_target() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86Disassembler();
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(kTargetTriple, error);
  if (target == nullptr) fail("LLVM cannot describe x86-64: {}", error);
  return *target;
}

struct RegisterPart {
  std::optional<RenamedRegister> whole;
  bool is_merged = false;  // writing this part preserves the rest of the register
};

void add_once(std::vector<RenamedRegister>& registers, RenamedRegister reg) {
  if (std::ranges::count(registers, reg) == 0) registers.push_back(reg);
}

}  // namespace

class SchedulingModel::Tables {
 public:
  explicit Tables(const std::string& cpu)
      : target_(x86_target()),
        registers_(target_.createMCRegInfo(kTargetTriple)),
        syntax_(target_.createMCAsmInfo(*registers_, kTargetTriple, {})),
        instructions_(target_.createMCInstrInfo()),
        analysis_(target_.createMCInstrAnalysis(instructions_.get())),
        cpu_(target_.createMCSubtargetInfo(kTargetTriple, cpu, "")),
        fullest_(target_.createMCSubtargetInfo(kTargetTriple, kFullestModel, "")),
        context_(llvm::Triple(kTargetTriple), syntax_.get(), registers_.get(), cpu_.get()),
        disassembler_(target_.createMCDisassembler(*cpu_, context_)) {
    if (!cpu_->getSchedModel().hasInstrSchedModel())
      fail("LLVM has no scheduling model for {}", cpu);
    number_registers();
    number_ports();
    // LLVM's Zen models have no dividers, and block a whole port for a division. Add the dividers.
    if (cpu == "znver3" || cpu == "znver4") {
      for (const char* unit : {"IntDivider", "FPDivider"})
        port_names.push_back(fmt::format("Zn{}{}", cpu.back(), unit));
    }
    // A plain load and a plain store.
    for (const Bytes& code : {Assembler().emit(Mnemonic::kMov, {kRax, MemoryAt{kRax}}).code(),
                              Assembler().emit(Mnemonic::kMov, {MemoryAt{kRax}, kRax}).code()}) {
      for (const PortUse& use : ports_of(*class_of(disassemble(code).value(), *cpu_)))
        memory_ports_ |= use.ports;
    }
  }

  InstructionCost cost_of(const TracedInstruction& traced) const {
    InstructionCost cost;
    const std::optional<llvm::MCInst> instruction = disassemble(traced.bytes);
    cost.is_guess = !instruction;
    if (!instruction) {
      add_general_registers(traced.instruction, cost);
      return cost;
    }
    add_registers(*instruction, !traced.operands.empty(), cost);
    if (const llvm::MCSchedClassDesc* known = class_of(*instruction, *cpu_)) {
      add_latency(*known, *cpu_, traced, cost);
      for (const PortUse& use : ports_of(*known)) {
        const bool is_memory = !traced.operands.empty() && (use.ports & ~memory_ports_) == 0;
        (is_memory ? cost.memory_ports : cost.ports).push_back(use);
      }
      cost.is_guess = llvm::MCSchedModel::computeInstrLatency(*cpu_, *known) >= kUnmeasuredLatency;
      return cost;
    }
    cost.is_guess = true;
    if (const llvm::MCSchedClassDesc* elsewhere = class_of(*instruction, *fullest_))
      add_latency(*elsewhere, *fullest_, traced, cost);
    return cost;
  }

  std::vector<std::string> port_names;

 private:
  void number_registers() {
    std::map<std::string, RenamedRegister> numbers = {{"FPSW", kX87Stack}};
    for (const char* name : {"RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI"})
      numbers.emplace(name, numbers.size() - 1);
    for (int index = 0; index < 32; ++index) {
      numbers[fmt::format("ZMM{}", index)] = kFirstVectorRegister + index;
      if (index >= 8) continue;
      numbers[fmt::format("R{}", kR8 + index)] = kR8 + index;
      numbers[fmt::format("K{}", index)] = kFirstMaskRegister + index;
      numbers[fmt::format("MM{}", index)] = kFirstMmxRegister + index;
    }
    parts_.resize(registers_->getNumRegs());
    for (unsigned reg = 1; reg < parts_.size(); ++reg) {
      const auto whole = numbers.find(registers_->getName(reg));
      if (whole == numbers.end()) continue;
      for (const llvm::MCPhysReg part : registers_->subregs_inclusive(reg))
        parts_[part].whole = whole->second;
    }
    for (const llvm::MCRegisterClass& kind : registers_->regclasses()) {
      const std::string_view name = registers_->getRegClassName(&kind);
      for (const llvm::MCPhysReg reg : kind)
        parts_[reg].is_merged |= name == "GR8" || name == "GR16";
    }
  }

  void number_ports() {
    const llvm::MCSchedModel& model = cpu_->getSchedModel();
    masks_.resize(model.getNumProcResourceKinds());
    for (unsigned index = 1; index < masks_.size(); ++index) {
      const llvm::MCProcResourceDesc& resource = *model.getProcResource(index);
      if (resource.SubUnitsIdxBegin != nullptr) continue;
      for (unsigned unit = 0; unit < resource.NumUnits && port_names.size() < 64; ++unit) {
        masks_[index] |= PortMask{1} << port_names.size();
        port_names.push_back(resource.NumUnits > 1 ? fmt::format("{}.{}", resource.Name, unit)
                                                   : resource.Name);
      }
    }
    for (unsigned index = 1; index < masks_.size(); ++index) {
      const llvm::MCProcResourceDesc& group = *model.getProcResource(index);
      for (unsigned unit = 0; group.SubUnitsIdxBegin != nullptr && unit < group.NumUnits; ++unit)
        masks_[index] |= masks_[group.SubUnitsIdxBegin[unit]];
    }
  }

  // LLVM decodes a lock prefix as a separate instruction, so this returns the last one decoded.
  std::optional<llvm::MCInst> disassemble(ByteView code) const {
    llvm::MCInst instruction;
    for (uint64_t size = 0; !code.empty(); code = code.subspan(size)) {
      instruction = {};
      if (disassembler_->getInstruction(instruction, size, {code.data(), code.size()}, 0,
                                        llvm::nulls()) != llvm::MCDisassembler::Success ||
          size == 0 || size > code.size())
        return std::nullopt;
    }
    return instruction;
  }

  const llvm::MCSchedClassDesc* class_of(const llvm::MCInst& instruction,
                                         const llvm::MCSubtargetInfo& cpu) const {
    const llvm::MCSchedModel& model = cpu.getSchedModel();
    unsigned index = instructions_->get(instruction.getOpcode()).getSchedClass();
    while (index != 0 && model.getSchedClassDesc(index)->isVariant()) {
      index = cpu.resolveVariantSchedClass(index, &instruction, instructions_.get(),
                                           model.getProcessorID());
    }
    const llvm::MCSchedClassDesc* found = model.getSchedClassDesc(index);
    return index != 0 && found->isValid() ? found : nullptr;
  }

  // LLVM repeats the cycles of a port under every group that contains it, so subtract them again.
  std::vector<PortUse> ports_of(const llvm::MCSchedClassDesc& costs) const {
    std::vector<PortUse> uses;
    for (const auto* entry = cpu_->getWriteProcResBegin(&costs);
         entry != cpu_->getWriteProcResEnd(&costs); ++entry) {
      const PortMask ports = masks_[entry->ProcResourceIdx];
      if (ports != 0 && entry->ReleaseAtCycle != 0) uses.push_back({ports, entry->ReleaseAtCycle});
    }
    std::ranges::stable_sort(uses, {}, [](const PortUse& use) { return std::popcount(use.ports); });
    for (auto use = uses.begin(); use != uses.end(); ++use) {
      for (auto wider = use + 1; wider != uses.end(); ++wider) {
        if ((use->ports & ~wider->ports) == 0)
          wider->cycles -= std::min(wider->cycles, use->cycles);
      }
    }
    std::erase_if(uses, [](const PortUse& use) { return use.cycles == 0; });
    return uses;
  }

  static void add_latency(const llvm::MCSchedClassDesc& costs, const llvm::MCSubtargetInfo& cpu,
                          const TracedInstruction& traced, InstructionCost& cost) {
    int latency = std::max(0, llvm::MCSchedModel::computeInstrLatency(cpu, costs));
    cost.slots = std::max<uint16_t>(1, costs.NumMicroOps);
    if (std::ranges::any_of(traced.operands, &MemoryOperand::reads)) {
      // LLVM gives the load's latency as a read advance: the register that is combined with the
      // loaded value is read that much later.
      const auto plain = static_cast<int>(cpu.getSchedModel().LoadLatency);
      int load = plain;
      for (const llvm::MCReadAdvanceEntry& late : cpu.getReadAdvanceEntries(costs))
        load = std::max(load, late.Cycles);
      cost.load_delay = load - plain;
      latency = std::max(0, latency - load);
    }
    cost.latency = latency;
  }

  void add_registers(const llvm::MCInst& instruction, bool accesses_memory,
                     InstructionCost& cost) const {
    const llvm::MCInstrDesc& form = instructions_->get(instruction.getOpcode());
    const auto add = [&](unsigned reg, bool is_output) {
      const auto [whole, is_merged] = parts_[reg];
      if (!whole) return;
      cost.is_vector |= *whole >= kX87Stack;
      if (is_output) add_once(cost.outputs, *whole);
      if (!is_output || is_merged || whole == kX87Stack) add_once(cost.inputs, *whole);
    };
    llvm::APInt ignored(std::max(1U, instruction.getNumOperands()), 0);
    const bool ignores_inputs = analysis_->isDependencyBreaking(
        instruction, ignored, cpu_->getSchedModel().getProcessorID());
    for (unsigned index = 0; index < std::min(instruction.getNumOperands(), form.getNumOperands());
         ++index) {
      const llvm::MCOperand& operand = instruction.getOperand(index);
      const bool is_output = index < form.getNumDefs();
      const bool is_address = form.operands()[index].OperandType == llvm::MCOI::OPERAND_MEMORY;
      if (!operand.isReg() || (is_address && accesses_memory)) continue;
      if (is_output || !ignores_inputs) add(operand.getReg(), is_output);
    }
    for (const llvm::MCPhysReg reg : form.implicit_uses()) add(reg, false);
    for (const llvm::MCPhysReg reg : form.implicit_defs()) add(reg, true);
  }

  static void add_general_registers(const Instruction& instruction, InstructionCost& cost) {
    for (RenamedRegister reg = 0; reg < kRegisterCount; ++reg) {
      if ((instruction.reads >> reg & 1) != 0) cost.inputs.push_back(reg);
      if ((instruction.writes >> reg & 1) != 0) cost.outputs.push_back(reg);
    }
  }

  const llvm::Target& target_;
  std::unique_ptr<llvm::MCRegisterInfo> registers_;
  std::unique_ptr<llvm::MCAsmInfo> syntax_;
  std::unique_ptr<llvm::MCInstrInfo> instructions_;
  std::unique_ptr<llvm::MCInstrAnalysis> analysis_;
  std::unique_ptr<llvm::MCSubtargetInfo> cpu_;
  std::unique_ptr<llvm::MCSubtargetInfo> fullest_;
  llvm::MCContext context_;
  std::unique_ptr<llvm::MCDisassembler> disassembler_;
  std::vector<RegisterPart> parts_;  // by LLVM's number
  std::vector<PortMask> masks_;      // likewise
  PortMask memory_ports_ = 0;
};

std::string host_cpu_name() { return llvm::sys::getHostCPUName().str(); }

SchedulingModel::SchedulingModel(const std::string& cpu) : tables_(std::make_unique<Tables>(cpu)) {}
SchedulingModel::~SchedulingModel() = default;

InstructionCost SchedulingModel::cost_of(const TracedInstruction& traced) const {
  return tables_->cost_of(traced);
}

const std::vector<std::string>& SchedulingModel::port_names() const { return tables_->port_names; }

PortMask SchedulingModel::ports_named(std::string_view part) const {
  PortMask ports = 0;
  for (size_t port = 0; port < port_names().size(); ++port) {
    if (port_names()[port].find(part) != std::string::npos) ports |= PortMask{1} << port;
  }
  return ports;
}

}  // namespace microflow
