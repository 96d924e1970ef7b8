#include "binary/x86/register_renamer.h"

#include <algorithm>
#include <map>
#include <set>

#include "binary/x86/instruction.h"
#include "binary/x86/zydis.h"

namespace microflow {
namespace {

using namespace zydis;

// Enough to hide a latency of that many cycles for each port.
constexpr size_t kMostCopies = 12;

// Each register is named by the largest that contains it.
using RegisterSet = std::set<ZydisRegister>;

ZydisRegister whole(ZydisRegister reg) { return ZydisRegisterGetLargestEnclosing(kMode, reg); }

struct RegisterUse {
  std::vector<Decoded> instructions;
  RegisterSet used;
  RegisterSet implicit;
  RegisterSet carried;
  bool carries_flags = false;
  bool has_branches = false;
  uint16_t widest = 0;  // in bits
};

RegisterUse find_use(ByteView code) {
  RegisterUse use;
  RegisterSet inputs;
  RegisterSet written;
  uint32_t input_flags = 0;
  uint32_t written_flags = 0;
  while (const auto decoded = decode_full(code)) {
    const ZydisDecodedInstruction& info = use.instructions.emplace_back(*decoded).info;
    const Instruction instruction = decode(code, 0).value();
    code = code.subspan(info.length);
    use.has_branches |= instruction.flow != Flow::kNext;
    if (instruction.is_padding) continue;
    const auto operands = std::span(decoded->operands).first(info.operand_count);
    // Xor of a register with itself reads nothing.
    const bool is_zeroing = instruction.reads == 0 && instruction.vector_reads == 0 &&
                            (instruction.writes != 0 || instruction.vector_writes != 0);
    RegisterSet outputs;
    for (const ZydisDecodedOperand& operand : operands) {
      const bool is_register = operand.type == ZYDIS_OPERAND_TYPE_REGISTER;
      if (!is_register && operand.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
      const bool is_read =
          !is_register || operand.actions != ZYDIS_OPERAND_ACTION_WRITE || operand.size < 32;
      for (const ZydisRegister part : {is_register ? operand.reg.value : operand.mem.base,
                                       is_register ? ZYDIS_REGISTER_NONE : operand.mem.index}) {
        const ZydisRegister reg = whole(part);
        const ZydisRegisterClass kind = ZydisRegisterGetClass(reg);
        if ((kind != ZYDIS_REGCLASS_GPR64 && kind != ZYDIS_REGCLASS_ZMM) ||
            reg == ZYDIS_REGISTER_RSP)
          continue;
        use.used.insert(reg);
        use.widest = std::max(use.widest, ZydisRegisterGetWidth(kMode, part));
        if (operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN) use.implicit.insert(reg);
        if (is_read && !is_zeroing && !written.contains(reg)) inputs.insert(reg);
        if (is_register && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0)
          outputs.insert(reg);
      }
    }
    written.merge(outputs);
    if (const ZydisAccessedFlags* flags = info.cpu_flags) {
      input_flags |= flags->tested & ~written_flags;
      written_flags |= flags->modified | flags->set_0 | flags->set_1 | flags->undefined;
    }
  }
  std::ranges::set_intersection(inputs, written, std::inserter(use.carried, use.carried.end()));
  use.carries_flags = (input_flags & written_flags) != 0;
  return use;
}

// The part of `other` that corresponds to `part`.
ZydisRegister same_part_of(ZydisRegister other, ZydisRegister part) {
  const ZydisRegisterClass kind = ZydisRegisterGetClass(part);
  const auto number = static_cast<uint8_t>(ZydisRegisterGetId(other));
  // Zydis numbers ah, ch, dh and bh before spl.
  return ZydisRegisterEncode(kind,
                             kind == ZYDIS_REGCLASS_GPR8 && number >= 4 ? number + 4 : number);
}

void add_renamed(Bytes& code, const Decoded& decoded,
                 const std::map<ZydisRegister, ZydisRegister>& names) {
  ZydisEncoderRequest request{};
  ZydisEncoderDecodedInstructionToEncoderRequest(&decoded.info, decoded.operands.data(),
                                                 decoded.info.operand_count_visible, &request);
  for (ZydisEncoderOperand& operand : request.operands) {
    for (ZydisRegister* reg : {&operand.reg.value, &operand.mem.base, &operand.mem.index}) {
      if (const auto name = names.find(whole(*reg)); name != names.end())
        *reg = same_part_of(name->second, *reg);
    }
  }
  std::ranges::copy(encode(request), std::back_inserter(code));
}

void add_move(Bytes& code, ZydisRegister to, ZydisRegister from, uint16_t vector_bits) {
  const bool is_general = ZydisRegisterGetClass(to) == ZYDIS_REGCLASS_GPR64;
  ZydisEncoderRequest request{.mnemonic = is_general           ? ZYDIS_MNEMONIC_MOV
                                          : vector_bits <= 128 ? ZYDIS_MNEMONIC_MOVAPS
                                                               : ZYDIS_MNEMONIC_VMOVAPS};
  const auto add = [&](ZydisRegister reg) {
    request.operands[request.operand_count++] = {.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg = {reg}};
  };
  const ZydisRegister part = is_general           ? ZYDIS_REGISTER_RAX
                             : vector_bits <= 128 ? ZYDIS_REGISTER_XMM0
                             : vector_bits == 256 ? ZYDIS_REGISTER_YMM0
                                                  : ZYDIS_REGISTER_ZMM0;
  add(same_part_of(to, part));
  if (part == ZYDIS_REGISTER_ZMM0) add(ZYDIS_REGISTER_K0);
  add(same_part_of(from, part));
  std::ranges::copy(encode(request), std::back_inserter(code));
}

std::optional<ZydisRegister> take_free(RegisterSet& used, ZydisRegister like) {
  constexpr uint8_t kRegistersOfAKind = 16;
  for (uint8_t number = 0; number < kRegistersOfAKind; ++number) {
    const ZydisRegister reg = ZydisRegisterEncode(ZydisRegisterGetClass(like), number);
    if (reg != ZYDIS_REGISTER_RSP && used.insert(reg).second) return reg;
  }
  return std::nullopt;
}

}  // namespace

bool feeds_itself(ByteView code) {
  const RegisterUse use = find_use(code);
  return !use.carried.empty() || use.carries_flags;
}

IndependentCopies make_independent_copies(ByteView code) {
  RegisterUse use = find_use(code);
  IndependentCopies result{{}, {{code.begin(), code.end()}}};
  if (use.carries_flags) fail("each copy reads flags that the one before has set");
  if (use.carried.empty()) return result;
  if (use.has_branches) fail("it has branches");
  for (const ZydisRegister reg : use.carried) {
    if (use.implicit.contains(reg))
      fail("one of its instructions can use only {}", ZydisRegisterGetString(reg));
  }
  while (result.copies.size() < kMostCopies) {
    std::map<ZydisRegister, ZydisRegister> names;
    for (const ZydisRegister reg : use.carried) {
      if (const auto other = take_free(use.used, reg)) names[reg] = *other;
    }
    if (names.size() < use.carried.size()) break;
    for (const auto& [from, to] : names) add_move(result.setup, to, from, use.widest);
    Bytes& copy = result.copies.emplace_back();
    for (const Decoded& instruction : use.instructions) add_renamed(copy, instruction, names);
  }
  if (result.copies.size() == 1) fail("it leaves too few registers free");
  return result;
}

}  // namespace microflow
