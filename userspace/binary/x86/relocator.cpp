#include "binary/relocator.h"

#include <algorithm>

#include "base/error.h"
#include "binary/instruction.h"
#include "binary/zydis.h"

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

Bytes move_function(ByteView code, uint64_t from, uint64_t to) {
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
      shift_field(bytes.subspan(raw.imm[0].offset), by, address);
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
  if (is_rip_relative(decoded)) {
    return {
        {0x48, 0x8b, 0x00}, kRax, address + info.length + info.raw.disp.value};  // mov rax, [rax]
  }
  Bytes load;
  if ((info.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS) != 0) load.push_back(0x64);
  if (info.address_width == 32) load.push_back(0x67);
  load.push_back(0x48 | info.raw.rex.X << 1 | info.raw.rex.B);
  load.push_back(0x8b);
  load.push_back(code[info.raw.modrm.offset] & 0xc7);
  for (size_t offset = info.raw.modrm.offset + 1; offset < info.length; ++offset)
    load.push_back(code[offset]);
  return {load};
}

Bytes encode_store(Register base, int32_t offset, WideRegister source) {
  const bool needs_evex = !source.is_mask() && (source.size == 64 || source.number >= 16);
  ZydisEncoderRequest request{};
  request.machine_mode = kMode;
  request.mnemonic = source.is_mask()
                         ? (source.size == 8 ? ZYDIS_MNEMONIC_KMOVQ : ZYDIS_MNEMONIC_KMOVW)
                     : needs_evex ? ZYDIS_MNEMONIC_VMOVDQU64
                                  : ZYDIS_MNEMONIC_VMOVDQU;
  ZydisEncoderOperand& memory = request.operands[request.operand_count++];
  memory.type = ZYDIS_OPERAND_TYPE_MEMORY;
  memory.mem.base = ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, base);
  memory.mem.displacement = offset;
  memory.mem.size = source.size;
  const auto add_register = [&](ZydisRegisterClass kind, uint8_t number) {
    ZydisEncoderOperand& operand = request.operands[request.operand_count++];
    operand.type = ZYDIS_OPERAND_TYPE_REGISTER;
    operand.reg.value = ZydisRegisterEncode(kind, number);
  };
  if (needs_evex) add_register(ZYDIS_REGCLASS_MASK, 0);
  add_register(source.is_mask()    ? ZYDIS_REGCLASS_MASK
               : source.size == 64 ? ZYDIS_REGCLASS_ZMM
               : source.size == 32 ? ZYDIS_REGCLASS_YMM
                                   : ZYDIS_REGCLASS_XMM,
               source.number);
  Bytes code(ZYDIS_MAX_INSTRUCTION_LENGTH);
  ZyanUSize size = code.size();
  if (!ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, code.data(), &size)))
    fail("cannot encode the store of a register");
  code.resize(size);
  return code;
}

}  // namespace microflow
