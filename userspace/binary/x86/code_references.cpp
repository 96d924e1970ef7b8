#include "binary/x86/code_references.h"

#include <span>

#include "binary/x86/zydis.h"

namespace microflow {
namespace {

class ReferenceScanner {
 public:
  void add(const zydis::Decoded& decoded, uint64_t address) {
    const auto operands = std::span(decoded.operands).first(decoded.info.operand_count_visible);
    const ZydisMnemonic mnemonic = decoded.info.mnemonic;
    RegisterMask loaded = 0;
    const bool is_offset = add_immediate_offset(decoded, address);
    for (const ZydisDecodedOperand& operand : operands) {
      found_.has_wide_vectors |= operand.size > 128;
      if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && add_memory(decoded, operand, address)) {
        // This is `mov REG, fs:[0]` or `add REG, fs:[0]`. With `add`, the offset was already in the
        // register, and we do not know where it came from.
        loaded = mask_in(operands.front());
        found_.hides_thread_local_offsets |= mnemonic != ZYDIS_MNEMONIC_MOV;
      }
      const bool is_read = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
      found_.hides_thread_local_offsets |=
          is_read && !is_offset && (mask_in(operand) & thread_pointers_) != 0;
    }
    for (const ZydisDecodedOperand& operand :
         std::span(decoded.operands).first(decoded.info.operand_count)) {
      if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)
        thread_pointers_ &= ~mask_in(operand);
    }
    thread_pointers_ |= loaded;
    if (mnemonic == ZYDIS_MNEMONIC_CALL)
      thread_pointers_ &= mask_of(kRbx) | mask_of(kRbp) | kR12ToR15;
    if (decoded.info.raw.imm[0].is_relative != 0)
      found_.callees.push_back(address + decoded.info.length + decoded.info.raw.imm[0].value.s);
  }

  FunctionReferences take() { return std::move(found_); }

 private:
  static constexpr RegisterMask kR12ToR15 = 0xf000;

  static RegisterMask mask_in(ZydisRegister reg) {
    const auto general = zydis::general_register(reg);
    return general ? mask_of(*general) : 0;
  }
  static RegisterMask mask_in(const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_REGISTER ? mask_in(operand.reg.value) : 0;
  }

  // Records the offset in `add REG, OFFSET` if REG holds the thread pointer. Returns whether it
  // did.
  bool add_immediate_offset(const zydis::Decoded& decoded, uint64_t address) {
    const auto& immediate = decoded.info.raw.imm[0];
    if (decoded.info.mnemonic != ZYDIS_MNEMONIC_ADD || immediate.size != 32 ||
        (mask_in(decoded.operands[0]) & thread_pointers_) == 0) {
      return false;
    }
    found_.thread_local_offsets.push_back({address + immediate.offset, immediate.value.s});
    return true;
  }

  // Records any reference in a memory operand. Returns whether the operand is fs:[0], which holds
  // the thread pointer.
  bool add_memory(const zydis::Decoded& decoded, const ZydisDecodedOperand& operand,
                  uint64_t address) {
    const auto& memory = operand.mem;
    const auto& field = decoded.info.raw.disp;
    if (memory.base == ZYDIS_REGISTER_RIP) {
      const uint64_t next = address + decoded.info.length;
      found_.relative.push_back({address + field.offset, next, next + field.value,
                                 decoded.info.mnemonic == ZYDIS_MNEMONIC_LEA});
      return false;
    }
    const RegisterMask registers = mask_in(memory.base) | mask_in(memory.index);
    if (memory.segment != ZYDIS_REGISTER_FS && (registers & thread_pointers_) == 0) return false;
    if (field.size == 32 && field.value < 0) {
      found_.thread_local_offsets.push_back({address + field.offset, field.value});
    } else if (registers != 0) {
      found_.hides_thread_local_offsets = true;
    }
    return registers == 0 && field.value == 0;
  }

  FunctionReferences found_;
  // The registers that hold the thread pointer. They are tracked in address order, ignoring jumps.
  RegisterMask thread_pointers_ = 0;
};

}  // namespace

std::optional<FunctionReferences> find_references(ByteView code, uint64_t address) {
  ReferenceScanner scanner;
  for (size_t offset = 0; offset < code.size();) {
    const auto decoded = zydis::decode_full(code.subspan(offset));
    if (!decoded) return std::nullopt;
    scanner.add(*decoded, address + offset);
    offset += decoded->info.length;
  }
  FunctionReferences found = scanner.take();
  std::erase_if(found.callees, [&](uint64_t target) { return target - address < code.size(); });
  return found;
}

}  // namespace microflow
