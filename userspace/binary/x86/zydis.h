// What this library's files share of the decoder. Nothing outside it sees Zydis.
#pragma once

#include <Zydis/Zydis.h>

#include <array>
#include <optional>

#include "base/bytes.h"
#include "base/registers.h"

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

// The whole register that it is part of.
inline std::optional<Register> general_register(ZydisRegister reg) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(kMode, reg);
  if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15) return std::nullopt;
  return static_cast<Register>(whole - ZYDIS_REGISTER_RAX);
}

}  // namespace microflow::zydis
