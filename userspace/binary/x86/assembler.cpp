#include "binary/x86/assembler.h"

#include "binary/x86/zydis.h"

namespace microflow {
namespace {

// In the order of Mnemonic.
constexpr std::array kZydisMnemonics = {
    ZYDIS_MNEMONIC_ADD, ZYDIS_MNEMONIC_IMUL,  ZYDIS_MNEMONIC_INT3,   ZYDIS_MNEMONIC_JMP,
    ZYDIS_MNEMONIC_LEA, ZYDIS_MNEMONIC_MOV,   ZYDIS_MNEMONIC_MOVZX,  ZYDIS_MNEMONIC_NOP,
    ZYDIS_MNEMONIC_POP, ZYDIS_MNEMONIC_POPFQ, ZYDIS_MNEMONIC_PUSH,   ZYDIS_MNEMONIC_RDTSC,
    ZYDIS_MNEMONIC_RET, ZYDIS_MNEMONIC_ROL,   ZYDIS_MNEMONIC_SYSCALL};
// In the order of their opcodes.
constexpr std::array kConditionalJumps = {
    ZYDIS_MNEMONIC_JO, ZYDIS_MNEMONIC_JNO, ZYDIS_MNEMONIC_JB,  ZYDIS_MNEMONIC_JNB,
    ZYDIS_MNEMONIC_JZ, ZYDIS_MNEMONIC_JNZ, ZYDIS_MNEMONIC_JBE, ZYDIS_MNEMONIC_JNBE,
    ZYDIS_MNEMONIC_JS, ZYDIS_MNEMONIC_JNS, ZYDIS_MNEMONIC_JP,  ZYDIS_MNEMONIC_JNP,
    ZYDIS_MNEMONIC_JL, ZYDIS_MNEMONIC_JNL, ZYDIS_MNEMONIC_JLE, ZYDIS_MNEMONIC_JNLE};

ZydisEncoderOperand register_operand(ZydisRegisterClass kind, uint8_t number) {
  return {.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg = {ZydisRegisterEncode(kind, number)}};
}

ZydisEncoderOperand for_encoder(Register whole) {
  return register_operand(ZYDIS_REGCLASS_GPR64, whole);
}

ZydisEncoderOperand for_encoder(LowBytes part) {
  return register_operand(part.size == 2 ? ZYDIS_REGCLASS_GPR16 : ZYDIS_REGCLASS_GPR32, part.whole);
}

ZydisEncoderOperand for_encoder(const MemoryAt& memory) {
  return {.type = ZYDIS_OPERAND_TYPE_MEMORY,
          .mem = {for_encoder(memory.base).reg.value,
                  memory.index ? for_encoder(*memory.index).reg.value : ZYDIS_REGISTER_NONE,
                  memory.index ? memory.scale : uint8_t{0}, memory.offset, memory.size}};
}

ZydisEncoderOperand for_encoder(WordAt word) {
  return {.type = ZYDIS_OPERAND_TYPE_MEMORY,
          .mem = {ZYDIS_REGISTER_RIP, ZYDIS_REGISTER_NONE, 0,
                  static_cast<int64_t>(word.address.value()), sizeof(uint64_t)}};
}

ZydisEncoderOperand for_encoder(int64_t number) {
  return {.type = ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm = {.s = number}};
}

Bytes encode_jump(ZydisMnemonic mnemonic, bool is_short, Address from, Address to) {
  return zydis::encode({.mnemonic = mnemonic,
                        .branch_type = is_short ? ZYDIS_BRANCH_TYPE_SHORT : ZYDIS_BRANCH_TYPE_NEAR,
                        .branch_width = is_short ? ZYDIS_BRANCH_WIDTH_8 : ZYDIS_BRANCH_WIDTH_32,
                        .operand_count = 1,
                        .operands = {for_encoder(static_cast<int64_t>(to.value()))}},
                       from.value());
}

}  // namespace

Assembler& Assembler::emit(Mnemonic mnemonic, std::initializer_list<Argument> arguments) {
  ZydisEncoderRequest request{.mnemonic = kZydisMnemonics.at(static_cast<size_t>(mnemonic))};
  for (const Argument& argument : arguments) {
    request.operands[request.operand_count++] =
        std::visit([](const auto& each) { return for_encoder(each); }, argument);
  }
  return append(zydis::encode(request, here().value()));
}

Assembler& Assembler::jump(Address target) {
  return append(encode_jump(ZYDIS_MNEMONIC_JMP, false, here(), target));
}

Assembler& Assembler::call(Address target) {
  return append(encode_jump(ZYDIS_MNEMONIC_CALL, false, here(), target));
}

Assembler& Assembler::short_jump(Address target) {
  return append(encode_jump(ZYDIS_MNEMONIC_JMP, true, here(), target));
}

Assembler& Assembler::short_jump_if(uint8_t condition, Address target) {
  return append(encode_jump(kConditionalJumps.at(condition), true, here(), target));
}

Assembler& Assembler::short_jump_if_rcx_is_zero(Address target) {
  return append(encode_jump(ZYDIS_MNEMONIC_JRCXZ, true, here(), target));
}

Assembler& Assembler::store_wide(Register base, int32_t offset, WideRegister source) {
  const bool needs_evex = !source.is_mask() && (source.size == 64 || source.number >= 16);
  ZydisEncoderRequest request{
      .mnemonic = source.is_mask()
                      ? (source.size == 8 ? ZYDIS_MNEMONIC_KMOVQ : ZYDIS_MNEMONIC_KMOVW)
                  : needs_evex ? ZYDIS_MNEMONIC_VMOVDQU64
                               : ZYDIS_MNEMONIC_VMOVDQU};
  const auto add = [&](const ZydisEncoderOperand& operand) {
    request.operands[request.operand_count++] = operand;
  };
  add(for_encoder(MemoryAt{base, offset, source.size}));
  if (needs_evex) add(register_operand(ZYDIS_REGCLASS_MASK, 0));
  add(register_operand(source.is_mask()    ? ZYDIS_REGCLASS_MASK
                       : source.size == 64 ? ZYDIS_REGCLASS_ZMM
                       : source.size == 32 ? ZYDIS_REGCLASS_YMM
                                           : ZYDIS_REGCLASS_XMM,
                       source.number));
  return append(zydis::encode(request));
}

Assembler& Assembler::append(ByteView code, size_t count) {
  for (; count > 0; --count) code_.insert(code_.end(), code.begin(), code.end());
  return *this;
}

}  // namespace microflow
