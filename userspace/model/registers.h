#pragma once

#include <array>
#include <cstdint>

#include "base/address.h"

namespace microflow {

// In the order of the instruction encoding, which is also the order in a recording.
enum Register : uint8_t {
  kRax,
  kRcx,
  kRdx,
  kRbx,
  kRsp,
  kRbp,
  kRsi,
  kRdi,
  kR8,
  kR9,
  kR10,
  kR11,
  kR12,
  kR13,
  kR14,
  kR15,
  kRegisterCount
};

// Bit N stands for Register N.
using RegisterMask = uint16_t;
constexpr RegisterMask mask_of(Register reg) { return static_cast<RegisterMask>(1U << reg); }

inline constexpr std::array kArgumentRegisters = {kRdi, kRsi, kRdx, kRcx, kR8, kR9};

struct Registers {
  std::array<uint64_t, kRegisterCount> general{};

  Address stack_pointer() const { return Address(general[kRsp]); }
};

using VectorRegister = std::array<uint64_t, 2>;

// What the System V ABI passes in SSE registers.
struct VectorRegisters {
  static constexpr uint64_t kDefaultControl = 0x1f80;

  std::array<VectorRegister, 8> xmm{};
  uint64_t mxcsr = kDefaultControl;
};

}  // namespace microflow
