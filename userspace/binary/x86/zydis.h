// Helpers for the Zydis decoder and encoder. This header is private to the binary library, so that
// no other code depends on Zydis.
#pragma once

#include <Zydis/Zydis.h>

#include <array>
#include <optional>

#include "base/bytes.h"
#include "base/error.h"
#include "model/registers.h"

namespace microflow::zydis {

inline constexpr ZydisMachineMode kMode = ZYDIS_MACHINE_MODE_LONG_64;

struct Decoded {
  ZydisDecodedInstruction info;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
};

inline std::optional<Decoded> decode_full(ByteView code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, kMode, ZYDIS_STACK_WIDTH_64);
  Decoded decoded{};
  if (code.empty() ||
      !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded.info,
                                           decoded.operands.data()))) {
    return std::nullopt;
  }
  return decoded;
}

// Jump targets and rip-relative operands in the request are absolute addresses.
inline Bytes encode(ZydisEncoderRequest request, uint64_t address = 0) {
  request.machine_mode = kMode;
  Bytes code(ZYDIS_MAX_INSTRUCTION_LENGTH);
  ZyanUSize size = code.size();
  if (!ZYAN_SUCCESS(ZydisEncoderEncodeInstructionAbsolute(&request, code.data(), &size, address)))
    fail("cannot encode a {} at {:#x}", ZydisMnemonicGetString(request.mnemonic), address);
  code.resize(size);
  return code;
}

// Returns the 64-bit general register that contains `reg`, if there is one.
inline std::optional<Register> general_register(ZydisRegister reg) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(kMode, reg);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return std::nullopt;
  return static_cast<Register>(whole - ZYDIS_REGISTER_RAX);
}

}  // namespace microflow::zydis
