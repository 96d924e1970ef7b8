// Compares what two builds did in one call, from the same memory.
//
// Bytes that existed before the call are compared in place. A block that the call allocates may lie
// elsewhere in the other build, so blocks are paired through the pointers that lead to them.
#pragma once

#include <functional>
#include <vector>

#include "replay/memory/call_effects.h"

namespace microflow {

// What one build did, and how to tell what its own addresses mean.
struct BuildEffects {
  CallEffects effects;
  AddressRange image;  // where its code and constants are
};

struct EffectDifference {
  enum class Kind : uint8_t {
    kValue,          // the two leave different bytes
    kOneSided,       // only one touches them, and it stores what is there already
    kUndefined,      // the second leaves them uninitialised, and the first does not
    kNewVariable,    // only one has the variable that it writes
    kUnreadable,     // a block in memory that the call mapped, which the sandbox does not keep
    kFree,           // only one frees a block
    kAllocation,     // only one leaves a block allocated
    kResult,         // in floating-point registers
    kIntegerResult,  // in rax or rdx, where it has not been compared with production's
    kMaybeResult,    // in xmm0, of a function without types
    kUnknownResult   // of a type that is returned in registers which are not read
  };

  Kind kind = Kind::kValue;
  // The byte or the block, in each build; 0 where a build has none.
  std::array<Address, 2> address;
  std::array<uint64_t, 2> value{};  // of the aligned word that has that byte, or of the result
};

struct EffectComparison {
  std::vector<EffectDifference> differences;
  uint64_t compared_bytes = 0;
  bool compared_float_result = false;
};

// Whether two addresses, one in each build's image, are of constants that are alike.
using SameConstant = std::function<bool(uint64_t, uint64_t)>;

// `result_mask` has the bits of rax and rdx that are results. Unless `compares_result` is set, they
// have been compared already, and serve only to pair the blocks that they point to.
EffectComparison compare_effects(const std::array<const BuildEffects*, 2>& builds,
                                 const Function& function, ReturnRegisters result_mask,
                                 bool compares_result, const SameConstant& is_same_constant);

}  // namespace microflow
