// What it takes to replay a region: a part of a function that is timed as if it were a call.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "model/registers.h"

namespace microflow {

// All places are in bytes from the region's start.
struct Region {
  struct Span {
    int64_t start = 0;
    int64_t end = 0;
  };

  RegisterMask inputs = 0;     // the registers that a pass may read before it writes them
  std::vector<int64_t> stops;  // a pass is over when it comes to one of these
  std::vector<Span> unused;    // code that no pass runs; every stop is in it
};

// The rest of the state that code may rely on in the middle of a function.
struct WideRegisters {
  // As FXSAVE stores them.
  struct Legacy {
    uint16_t x87_control = 0x37f;
    std::array<uint8_t, 22> x87_status{};
    uint32_t mxcsr = VectorRegisters::kDefaultControl;
    uint32_t mxcsr_mask = 0;
    std::array<VectorRegister, 8> x87{};
    std::array<VectorRegister, 16> xmm{};
  };

  Legacy legacy;
  std::array<VectorRegister, 16> upper_halves{};  // of ymm0 to ymm15
};

// What a pass through a region has that a call does not.
struct RegionPass {
  std::shared_ptr<const Region> region;
  uint64_t flags = 0;  // at its start
  Registers at_end;
  std::optional<WideRegisters> wide;  // at its start, if it was held
};

}  // namespace microflow
