#include "binary/x86/memory_operands.h"

#include <algorithm>

#include "binary/x86/zydis.h"

namespace microflow {
namespace {

using namespace zydis;
using Kind = MemoryOperand::Kind;

WideRegister wide(ZydisRegister reg) {
  return {static_cast<uint8_t>(ZydisRegisterGetId(reg)),
          static_cast<uint8_t>(ZydisRegisterGetWidth(kMode, reg) / 8)};
}

template <typename... Mnemonics>
bool is_one_of(const Decoded& decoded, Mnemonics... mnemonics) {
  return ((decoded.info.mnemonic == mnemonics) || ...);
}

std::optional<WideRegister> mask_register(const Decoded& decoded, uint32_t element_count) {
  const ZydisRegister reg = decoded.info.avx.mask.reg;
  if (decoded.info.encoding != ZYDIS_INSTRUCTION_ENCODING_EVEX || reg < ZYDIS_REGISTER_K1 ||
      reg > ZYDIS_REGISTER_K7) {
    return std::nullopt;
  }
  // Masks of more than 16 bits need AVX512BW, as does the instruction that stores them. So the
  // wider size is used only where the CPU must have that extension.
  return WideRegister{static_cast<uint8_t>(reg - ZYDIS_REGISTER_K0),
                      static_cast<uint8_t>(element_count > 16 ? 8 : 2)};
}

void note_gather(const Decoded& decoded, const ZydisDecodedOperand& source,
                 MemoryOperand& operand) {
  operand.kind = Kind::kGathered;
  operand.indexes = wide(source.mem.index);
  operand.index_size = decoded.info.opcode % 2 == 0 ? 4 : 8;
  operand.element_count =
      decoded.info.avx.vector_length / 8 / std::max<uint32_t>(operand.index_size, operand.size);
  operand.mask = mask_register(decoded, operand.element_count);
  if (decoded.info.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX)
    operand.mask = wide(decoded.operands[2].reg.value);
}

void note_mask(const Decoded& decoded, const ZydisDecodedOperand& source, MemoryOperand& operand) {
  uint32_t element_size = source.element_size / 8;
  std::optional<WideRegister> mask;
  if (is_one_of(decoded, ZYDIS_MNEMONIC_VMASKMOVPS, ZYDIS_MNEMONIC_VPMASKMOVD,
                ZYDIS_MNEMONIC_VMASKMOVPD, ZYDIS_MNEMONIC_VPMASKMOVQ)) {
    element_size = is_one_of(decoded, ZYDIS_MNEMONIC_VMASKMOVPS, ZYDIS_MNEMONIC_VPMASKMOVD) ? 4 : 8;
    mask = wide(decoded.operands[1].reg.value);
  } else if (element_size > 0 && decoded.info.avx.broadcast.mode == ZYDIS_BROADCAST_MODE_INVALID) {
    // Only these exception classes suppress accesses to masked-off elements. Other instructions,
    // such as permutations, read the whole operand whatever the mask is.
    const ZydisExceptionClass kind = decoded.info.meta.exception_class;
    const bool suppresses = kind == ZYDIS_EXCEPTION_CLASS_E1 || kind == ZYDIS_EXCEPTION_CLASS_E2 ||
                            kind == ZYDIS_EXCEPTION_CLASS_E3 || kind == ZYDIS_EXCEPTION_CLASS_E4 ||
                            kind == ZYDIS_EXCEPTION_CLASS_E5 || kind == ZYDIS_EXCEPTION_CLASS_E6 ||
                            kind == ZYDIS_EXCEPTION_CLASS_E10 || kind == ZYDIS_EXCEPTION_CLASS_E11;
    const ZydisInstructionCategory category = decoded.info.meta.category;
    const bool is_packed = category == ZYDIS_CATEGORY_COMPRESS || category == ZYDIS_CATEGORY_EXPAND;
    if (suppresses && !is_packed) mask = mask_register(decoded, operand.size / element_size);
  }
  if (!mask) return;
  operand.mask = mask;
  operand.element_count = operand.size / element_size;
  operand.size = element_size;
}

}  // namespace

std::vector<MemoryOperand> memory_operands(ByteView code, uint64_t address) {
  std::vector<MemoryOperand> operands;
  const auto decoded = decode_full(code);
  if (!decoded || decoded->info.mnemonic == ZYDIS_MNEMONIC_NOP) return operands;
  const ZydisDecodedInstruction& info = decoded->info;
  for (const ZydisDecodedOperand& source : std::span(decoded->operands).first(info.operand_count)) {
    if (source.type != ZYDIS_OPERAND_TYPE_MEMORY ||
        (source.mem.type != ZYDIS_MEMOP_TYPE_MEM && source.mem.type != ZYDIS_MEMOP_TYPE_VSIB)) {
      continue;
    }
    MemoryOperand& operand = operands.emplace_back(
        MemoryOperand{.base = general_register(source.mem.base),
                      .index = general_register(source.mem.index),
                      .scale = std::max<uint8_t>(source.mem.scale, 1),
                      .displacement = static_cast<uint64_t>(source.mem.disp.value),
                      .is_thread_local = source.mem.segment == ZYDIS_REGISTER_FS,
                      .reads = (source.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0,
                      .writes = (source.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0,
                      .size = std::max<uint32_t>(source.size / 8, 1)});
    const bool is_stack = source.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
                          source.mem.base == ZYDIS_REGISTER_RSP;
    operand.is_32_bit = info.address_width == 32 && !is_stack;
    if (is_stack && operand.writes) operand.displacement -= operand.size;
    if (source.mem.base == ZYDIS_REGISTER_RIP) operand.displacement += address + info.length;

    if ((info.attributes &
         (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) != 0 &&
        operand.base) {
      operand.kind = Kind::kRepeated;
    } else if (info.mnemonic == ZYDIS_MNEMONIC_XLAT) {
      operand.kind = Kind::kTable;
      operand.index = kRax;
    } else if (source.mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
      note_gather(*decoded, source, operand);
    } else if (is_one_of(*decoded, ZYDIS_MNEMONIC_BT, ZYDIS_MNEMONIC_BTS, ZYDIS_MNEMONIC_BTR,
                         ZYDIS_MNEMONIC_BTC) &&
               decoded->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) {
      operand.kind = Kind::kBitString;
      operand.bit_number = general_register(decoded->operands[1].reg.value);
    } else {
      note_mask(*decoded, source, operand);
    }
  }
  return operands;
}

}  // namespace microflow
