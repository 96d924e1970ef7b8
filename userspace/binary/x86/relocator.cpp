#include "binary/x86/relocator.h"

#include <algorithm>

#include "base/error.h"
#include "binary/x86/assembler.h"
#include "binary/x86/instruction.h"
#include "binary/x86/zydis.h"

namespace microflow {
namespace {

using namespace zydis;

Decoded decode_or_fail(ByteView code, uint64_t address) {
  const auto decoded = decode_full(code);
  if (!decoded) fail("the code at {:#x} does not decode", address);
  return *decoded;
}

const ZydisDecodedOperand* explicit_memory(const Decoded& decoded) {
  const auto visible = std::span(decoded.operands).first(decoded.info.operand_count_visible);
  const auto found =
      std::ranges::find(visible, ZYDIS_OPERAND_TYPE_MEMORY, &ZydisDecodedOperand::type);
  return found == visible.end() ? nullptr : &*found;
}

bool is_rip_relative(const Decoded& decoded) {
  const ZydisDecodedOperand* memory = explicit_memory(decoded);
  return memory != nullptr && memory->mem.base == ZYDIS_REGISTER_RIP;
}

void shift_field(std::span<uint8_t> field, int64_t by, uint64_t address) {
  const int64_t value = load<int32_t>(field).value() + by;
  const auto narrow = static_cast<int32_t>(value);
  if (narrow != value)
    fail("what the instruction at {:#x} refers to would be out of reach", address);
  std::memcpy(field.data(), &narrow, sizeof narrow);
}

}  // namespace

Bytes move_function(ByteView code, uint64_t from, uint64_t to,
                    const std::function<uint64_t(uint64_t)>& new_address) {
  Bytes moved(code.begin(), code.end());
  const auto by = static_cast<int64_t>(from - to);
  for (size_t offset = 0; offset < code.size();) {
    const uint64_t address = from + offset;
    const Decoded decoded = decode_or_fail(code.subspan(offset), address);
    const Instruction instruction = decode(code.subspan(offset), address).value();
    const auto& raw = decoded.info.raw;
    const std::span<uint8_t> bytes = std::span(moved).subspan(offset, instruction.length);
    if (instruction.flow == Flow::kIndirectJump && !is_rip_relative(decoded)) {
      fail("it has an indirect jump at {:#x}, and a jump table would lead back to the old code",
           address);
    }
    if (is_rip_relative(decoded)) shift_field(bytes.subspan(raw.disp.offset), by, address);
    if (instruction.has_target() && instruction.target - from >= code.size()) {
      if (raw.imm[0].size != 32) fail("the short jump at {:#x} leaves the function", address);
      const auto further =
          static_cast<int64_t>(new_address(instruction.target) - instruction.target);
      shift_field(bytes.subspan(raw.imm[0].offset), by + further, address);
    }
    offset += instruction.length;
  }
  return moved;
}

PortableInstruction make_portable(ByteView code, uint64_t address) {
  const Decoded decoded = decode_or_fail(code, address);
  const auto& raw = decoded.info.raw;
  PortableInstruction portable{{code.begin(), code.begin() + decoded.info.length}};
  if (!is_rip_relative(decoded)) return portable;

  // [rip + disp32] becomes [register + 0], in the same bytes under any encoding.
  const Instruction instruction = decode(code, address).value();
  portable.target = instruction.next() + raw.disp.value;
  std::fill_n(portable.code.begin() + raw.disp.offset, sizeof(int32_t), 0);
  for (const Register low_bits : {kRsi, kRdi, kRbx, kRbp, kRcx, kRdx}) {
    portable.code[raw.modrm.offset] = 0x80 | raw.modrm.reg << 3 | low_bits;
    // A prefix may add eight to it.
    const Decoded changed = decode_or_fail(portable.code, address);
    portable.base = general_register(explicit_memory(changed)->mem.base);
    if (((instruction.reads | instruction.writes) & mask_of(portable.base.value())) == 0)
      return portable;
  }
  fail("the instruction at {:#x} leaves no register free", address);
}

PortableInstruction load_destination(ByteView code, uint64_t address) {
  const Decoded decoded = decode_or_fail(code, address);
  const ZydisDecodedInstruction& info = decoded.info;
  if (info.meta.branch_type != ZYDIS_BRANCH_TYPE_NEAR)
    fail("the branch at {:#x} is a far one", address);
  const ZydisDecodedOperand& source = decoded.operands.front();
  if (source.type == ZYDIS_OPERAND_TYPE_REGISTER)
    return {Assembler()
                .emit(Mnemonic::kMov, {kRax, general_register(source.reg.value).value()})
                .code()};
  if (is_rip_relative(decoded)) {
    return {Assembler().emit(Mnemonic::kMov, {kRax, MemoryAt{kRax}}).code(), kRax,
            address + info.length + info.raw.disp.value};
  }
  // The same memory operand, whatever its form.
  ZydisEncoderRequest request{.mnemonic = ZYDIS_MNEMONIC_MOV,
                              .prefixes = info.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS,
                              .operand_count = 2};
  request.operands[0] = {.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg = {ZYDIS_REGISTER_RAX}};
  request.operands[1] = {.type = ZYDIS_OPERAND_TYPE_MEMORY,
                         .mem = {source.mem.base, source.mem.index, source.mem.scale,
                                 source.mem.disp.value, sizeof(uint64_t)}};
  return {encode(request)};
}

}  // namespace microflow
