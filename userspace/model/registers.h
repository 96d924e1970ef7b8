// The x86-64 registers that a captured call holds.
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
inline constexpr RegisterMask kCalleeSavedRegisters =
    mask_of(kRbx) | mask_of(kRbp) | mask_of(kR12) | mask_of(kR13) | mask_of(kR14) | mask_of(kR15);

inline constexpr std::array<const char*, kRegisterCount> kRegisterNames = {
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};

// The bytes below rsp that a function may use without moving rsp.
inline constexpr uint64_t kRedZoneSize = 128;

struct Registers {
  std::array<uint64_t, kRegisterCount> general{};

  Address stack_pointer() const { return Address(general[kRsp]); }
};

// rax and rdx.
using ReturnRegisters = std::array<uint64_t, 2>;

using VectorRegister = std::array<uint64_t, 2>;

// What the System V ABI passes in SSE registers.
struct VectorRegisters {
  static constexpr uint64_t kDefaultControl = 0x1f80;

  std::array<VectorRegister, 8> xmm{};
  uint64_t mxcsr = kDefaultControl;
};

}  // namespace microflow
