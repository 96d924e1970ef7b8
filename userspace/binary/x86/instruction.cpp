#include "binary/x86/instruction.h"

#include <algorithm>
#include <array>

#include "binary/x86/probe_rules.h"
#include "binary/x86/zydis.h"

namespace microflow {
namespace {

using namespace zydis;

RegisterMask general_mask(ZydisRegister reg) {
  const auto general = general_register(reg);
  return general ? mask_of(*general) : 0;
}

VectorMask vector_mask(ZydisRegister reg) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(kMode, reg);
  if (whole < ZYDIS_REGISTER_ZMM0 || whole > ZYDIS_REGISTER_ZMM7) return 0;
  return 1U << (whole - ZYDIS_REGISTER_ZMM0);
}

Flow flow_of(const Decoded& decoded) {
  const bool direct = decoded.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  switch (decoded.info.mnemonic) {
    case ZYDIS_MNEMONIC_JMP: return direct ? Flow::kJump : Flow::kIndirectJump;
    case ZYDIS_MNEMONIC_CALL: return direct ? Flow::kCall : Flow::kIndirectCall;
    case ZYDIS_MNEMONIC_RET: return Flow::kReturn;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3: return Flow::kStop;
    default:
      return decoded.info.meta.category == ZYDIS_CATEGORY_COND_BR && direct ? Flow::kConditionalJump
                                                                            : Flow::kNext;
  }
}

std::optional<uint8_t> condition_of(const ZydisDecodedInstruction& info) {
  const unsigned row = info.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80;
  if ((info.opcode & 0xf0U) != row) return std::nullopt;  // loop, jrcxz and xbegin
  return info.opcode & 0x0f;
}

bool enters_kernel(const ZydisDecodedInstruction& info) {
  const ZydisInstructionCategory category = info.meta.category;
  return category == ZYDIS_CATEGORY_SYSCALL || category == ZYDIS_CATEGORY_INTERRUPT ||
         category == ZYDIS_CATEGORY_SYSTEM || category == ZYDIS_CATEGORY_IO;
}

bool is_slow(const ZydisDecodedInstruction& info) {
  constexpr ZydisInstructionAttributes kRepeatedOrLocked =
      ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE | ZYDIS_ATTRIB_HAS_LOCK;
  const ZydisInstructionCategory category = info.meta.category;
  return (info.attributes & kRepeatedOrLocked) != 0 || enters_kernel(info) ||
         category == ZYDIS_CATEGORY_X87_ALU || category == ZYDIS_CATEGORY_RDRAND ||
         category == ZYDIS_CATEGORY_RDSEED ||
         (category == ZYDIS_CATEGORY_MISC && info.mnemonic != ZYDIS_MNEMONIC_LEA) ||
         info.mnemonic == ZYDIS_MNEMONIC_DIV || info.mnemonic == ZYDIS_MNEMONIC_IDIV;
}

void note_operand(const ZydisDecodedOperand& operand, Instruction& instruction) {
  const bool written = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    const RegisterMask mask = general_mask(operand.reg.value);
    // A partial or conditional write keeps some of the old value, which makes it a read too.
    const bool keeps_old = operand.size < 32 || operand.actions != ZYDIS_OPERAND_ACTION_WRITE;
    if (keeps_old) instruction.reads |= mask;
    if (written) instruction.writes |= mask;
    if (written) instruction.vector_writes |= vector_mask(operand.reg.value);
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0)
      instruction.vector_reads |= vector_mask(operand.reg.value);
  } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    instruction.reads |= general_mask(operand.mem.base) | general_mask(operand.mem.index);
    if (!written) return;
    if (operand.mem.base == ZYDIS_REGISTER_RSP && operand.mem.index == ZYDIS_REGISTER_NONE) {
      instruction.stack_store = operand.mem.disp.value;
    } else {
      instruction.stores_elsewhere = true;
    }
  }
}

void note_frame_use(const Decoded& decoded, Instruction& instruction) {
  const auto& [info, operands] = decoded;
  for (size_t i = 0; i < info.operand_count_visible; ++i) {
    const ZydisDecodedOperand& operand = operands[i];
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
        (operand.mem.base == ZYDIS_REGISTER_RSP || operand.mem.base == ZYDIS_REGISTER_RBP)) {
      instruction.frame_operand = {operand.mem.base == ZYDIS_REGISTER_RSP ? kRsp : kRbp,
                                   operand.mem.disp.value, std::max(1, operand.size / 8)};
    } else if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && i > 0 &&
               operand.reg.value == ZYDIS_REGISTER_RSP) {
      const bool to_rbp =
          info.mnemonic == ZYDIS_MNEMONIC_MOV && instruction.writes == mask_of(kRbp);
      instruction.stack_use = to_rbp ? StackUse::kSetFramePointer : StackUse::kCopy;
    }
  }
  const bool names_rsp = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                         operands[0].reg.value == ZYDIS_REGISTER_RSP;
  if (info.mnemonic == ZYDIS_MNEMONIC_LEAVE) instruction.stack_use = StackUse::kLeave;
  if (info.operand_width != 64 || names_rsp) return;
  if (info.mnemonic == ZYDIS_MNEMONIC_PUSH) instruction.stack_use = StackUse::kPush;
  if (info.mnemonic == ZYDIS_MNEMONIC_POP) instruction.stack_use = StackUse::kPop;
}

bool is_exclusive_or(ZydisMnemonic mnemonic) {
  static constexpr std::array kKinds = {
      ZYDIS_MNEMONIC_XOR,   ZYDIS_MNEMONIC_PXOR,   ZYDIS_MNEMONIC_XORPS, ZYDIS_MNEMONIC_XORPD,
      ZYDIS_MNEMONIC_VPXOR, ZYDIS_MNEMONIC_VXORPS, ZYDIS_MNEMONIC_VXORPD};
  return std::ranges::find(kKinds, mnemonic) != kKinds.end();
}

void note_effects(const Decoded& decoded, Instruction& instruction) {
  const auto& [info, operands] = decoded;
  if (info.mnemonic == ZYDIS_MNEMONIC_NOP) return;
  for (size_t i = 0; i < info.operand_count; ++i) note_operand(operands[i], instruction);

  note_frame_use(decoded, instruction);

  const size_t last = std::max<size_t>(info.operand_count_visible, 2) - 1;
  if (is_exclusive_or(info.mnemonic) && operands[0].size >= 32 &&
      operands[last].type == ZYDIS_OPERAND_TYPE_REGISTER &&
      operands[last - 1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
      operands[last].reg.value == operands[last - 1].reg.value) {
    // Xor of a register with itself reads nothing.
    instruction.reads = instruction.vector_reads = 0;
  }
  if ((instruction.writes & mask_of(kRsp)) == 0) return;
  const bool by_constant =
      operands[0].size == 64 && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  if (by_constant && info.mnemonic == ZYDIS_MNEMONIC_SUB) {
    instruction.stack_growth = operands[1].imm.value.s;
  } else if (by_constant && info.mnemonic == ZYDIS_MNEMONIC_ADD) {
    instruction.stack_growth = -operands[1].imm.value.s;
  } else {
    instruction.stack_growth = std::nullopt;
  }
}

MachineRead machine_read_of(const ZydisDecodedInstruction& info) {
  switch (info.mnemonic) {
    case ZYDIS_MNEMONIC_RDTSC: return MachineRead::kRdtsc;
    case ZYDIS_MNEMONIC_RDTSCP: return MachineRead::kRdtscp;
    case ZYDIS_MNEMONIC_CPUID: return MachineRead::kCpuid;
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
      return info.operand_width == 64   ? MachineRead::kRdrand64
             : info.operand_width == 32 ? MachineRead::kRdrand32
                                        : MachineRead::kNone;
    default: return MachineRead::kNone;
  }
}

}  // namespace

const char* name_of(ProbeKind kind) {
  static constexpr std::array kNames = {"push", "jcc", "jmp", "call", "nop", "stepped", "none"};
  return kNames.at(static_cast<size_t>(kind));
}

std::optional<Instruction> decode(ByteView code, uint64_t address) {
  const auto decoded = decode_full(code);
  if (!decoded) return std::nullopt;
  const ZydisDecodedInstruction& info = decoded->info;
  Instruction instruction;
  instruction.address = address;
  instruction.length = info.length;
  instruction.flow = flow_of(*decoded);
  instruction.is_system_call = decoded->info.mnemonic == ZYDIS_MNEMONIC_SYSCALL;
  instruction.machine_read = machine_read_of(info);
  if (instruction.has_target()) {
    instruction.target = instruction.next() + decoded->operands[0].imm.value.u;
  }
  if (instruction.flow == Flow::kConditionalJump) instruction.condition = condition_of(info);
  if (info.mnemonic == ZYDIS_MNEMONIC_LEA && decoded->operands[1].mem.base == ZYDIS_REGISTER_RIP) {
    instruction.loads_address = instruction.next() + decoded->operands[1].mem.disp.value;
  }
  instruction.is_padding = info.mnemonic == ZYDIS_MNEMONIC_NOP;
  instruction.is_slow = is_slow(info);
  instruction.enters_kernel = enters_kernel(info);
  instruction.probe_kind = probe_kind_of(*decoded, instruction);
  note_effects(*decoded, instruction);
  return instruction;
}

std::string disassemble(ByteView code, uint64_t address) {
  ZydisDisassembledInstruction instruction;
  if (code.empty() || !ZYAN_SUCCESS(ZydisDisassembleIntel(kMode, address, code.data(), code.size(),
                                                          &instruction))) {
    return "(undecodable)";
  }
  return instruction.text;
}

std::string instruction_set_of(ByteView code) {
  const auto decoded = decode_full(code);
  if (!decoded || decoded->info.meta.isa_ext == ZYDIS_ISA_EXT_BASE) return "";
  return ZydisISASetGetString(decoded->info.meta.isa_set);
}

}  // namespace microflow
