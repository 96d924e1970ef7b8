// Compiles a function's types into the list of copies that a probe makes when it samples a call.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "model/model.h"

namespace microflow {

inline constexpr size_t kMaxBuffers = 24;
inline constexpr uint16_t kMaxBufferSize = 4096;

// Where a probe finds a word: in a register, or at an offset from an earlier buffer's pointer.
struct WordSource {
  std::variant<Register, uint16_t> base = kRax;  // the register, or the index of that buffer
  uint16_t offset = 0;
};

// How long a buffer is.
enum class Extent : uint8_t {
  kFixed,    // `size` bytes
  kString,   // through the first zero byte, and at least `size` bytes
  kCounted,  // `length` elements of `size` bytes
  kBounded,  // up to the address in `length`
};

// One range of memory to copy for a sampled call.
struct BufferPlan {
  WordSource pointer;
  WordSource length;
  Extent extent = Extent::kFixed;
  bool at_exit = false;  // copy it again when the call returns
  uint16_t size = 0;
  uint16_t lead = 0;      // also copy this many bytes from before the pointer
  bool is_guess = false;  // no type says that this is a pointer
  // For kFixed, how many bytes the type covers. Any more are copied in case replay needs them.
  uint16_t named_size = 0;
};

// Argument registers that the signature does not describe are copied from as if they were pointers,
// but only those in `used`.
std::vector<BufferPlan> plan_buffers(const Function& function, CaptureMode capture,
                                     RegisterMask used);

// The host function's frame, and whatever each input register may point to.
std::vector<BufferPlan> plan_region_buffers(CaptureMode capture, RegisterMask inputs,
                                            uint64_t frame_size);

}  // namespace microflow
