#include "binary/x86/operation.h"

#include "binary/x86/zydis.h"

namespace microflow {
namespace {

void describe_register(ZydisRegister reg, Operand& operand, Operation& operation) {
  const ZydisRegisterClass kind = ZydisRegisterGetClass(reg);
  if (const auto general = zydis::general_register(reg)) {
    operand.kind = Operand::Kind::kGeneral;
    operand.number = *general;
    operand.is_high_byte = reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
  } else if (kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM ||
             kind == ZYDIS_REGCLASS_ZMM) {
    operand.kind = Operand::Kind::kVector;
    operand.number = ZydisRegisterGetId(reg);
  } else {
    operation.is_unusual |=
        kind == ZYDIS_REGCLASS_MMX || kind == ZYDIS_REGCLASS_MASK || kind == ZYDIS_REGCLASS_SEGMENT;
    return;
  }
  operand.size = ZydisRegisterGetWidth(zydis::kMode, reg) / 8;
}

Operand describe_operand(const ZydisDecodedOperand& decoded, uint64_t next, Operation& operation) {
  Operand operand{.size = static_cast<uint16_t>(decoded.size / 8),
                  .reads = (decoded.actions &
                            (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE)) != 0,
                  .writes = (decoded.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0};
  if (decoded.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    describe_register(decoded.reg.value, operand, operation);
  } else if (decoded.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    operand.kind = Operand::Kind::kImmediate;
    operand.value = decoded.imm.value.u;
  } else if (decoded.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    const auto& memory = decoded.mem;
    operand.kind = Operand::Kind::kMemory;
    operand.value = memory.disp.value + (memory.base == ZYDIS_REGISTER_RIP ? next : 0);
    operand.base = zydis::general_register(memory.base);
    operand.index = zydis::general_register(memory.index);
    operand.scale = std::max<uint8_t>(memory.scale, 1);
    operand.is_thread_local = memory.segment == ZYDIS_REGISTER_FS;
    operation.is_unusual |=
        memory.segment == ZYDIS_REGISTER_GS || memory.type == ZYDIS_MEMOP_TYPE_VSIB;
  }
  return operand;
}

Operation::Repeat repeat_of(const ZydisDecodedInstruction& info) {
  using enum Operation::Repeat;
  if ((info.attributes & ZYDIS_ATTRIB_HAS_REP) != 0) return kAlways;
  if ((info.attributes & ZYDIS_ATTRIB_HAS_REPE) != 0) return kWhileEqual;
  return (info.attributes & ZYDIS_ATTRIB_HAS_REPNE) != 0 ? kWhileUnequal : kOnce;
}

}  // namespace

std::optional<Operation> decode_operation(ByteView code, uint64_t address) {
  const auto decoded = zydis::decode_full(code);
  if (!decoded) return std::nullopt;
  const ZydisDecodedInstruction& info = decoded->info;
  Operation operation{.mnemonic = ZydisMnemonicGetString(info.mnemonic),
                      .size = static_cast<uint8_t>(info.operand_width / 8),
                      .repeat = repeat_of(info),
                      .is_string = info.meta.category == ZYDIS_CATEGORY_STRINGOP};
  operation.is_vex =
      operation.mnemonic.starts_with('v') && (info.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ||
                                              info.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX);
  for (size_t index = 0; index < info.operand_count; ++index) {
    const ZydisDecodedOperand& each = decoded->operands.at(index);
    // k0 in the mask field means that the instruction is not masked.
    if (each.encoding == ZYDIS_OPERAND_ENCODING_MASK && each.reg.value == ZYDIS_REGISTER_K0)
      continue;
    operation.operands.push_back(describe_operand(each, address + info.length, operation));
    operation.visible_count += index < info.operand_count_visible ? 1 : 0;
  }
  operation.is_unusual |=
      (info.address_width != 64 && info.meta.category != ZYDIS_CATEGORY_CALL) ||
      (info.avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID && !info.avx.broadcast.is_static);
  const bool is_jcc = info.meta.category == ZYDIS_CATEGORY_COND_BR &&
                      (info.opcode & 0xe0) != 0xe0 && operation.mnemonic.starts_with('j');
  if (is_jcc || info.meta.category == ZYDIS_CATEGORY_CMOV ||
      info.meta.category == ZYDIS_CATEGORY_SETCC)
    operation.condition = info.opcode & 15;
  if (const ZydisAccessedFlags* flags = info.cpu_flags) {
    operation.flags_read = flags->tested;
    operation.flags_undefined = flags->undefined;
    operation.flags_written = flags->modified | flags->set_0 | flags->set_1 | flags->undefined;
  }
  return operation;
}

}  // namespace microflow
