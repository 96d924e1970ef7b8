// The layout of a tape: what the kernel and the clocks gave to one call. A recording stores these
// bytes, the runner plays them, and the runner reports what a replay asked for in the same form.
//
// A tape is a TapeHeader, and then a TapeEntry for each system call. Each entry is followed by its
// regions and then by its updates, each of which is a TapeChunk and its bytes, padded to 8.
#pragma once

#include <array>
#include <cstdint>

namespace microflow::runner {

inline constexpr uint64_t kMaxTapeSize = 1 << 20;
inline constexpr uint64_t kMaxSystemCalls = 256;

using SystemCallArguments = std::array<uint64_t, 6>;

// One result of `cpuid`.
struct CpuLeaf {
  uint32_t is_set;
  uint32_t leaf;
  uint64_t subleaf;
  std::array<uint32_t, 4> registers;  // eax, ebx, ecx and edx
};

// The clocks as the call began, and the CPU that it is told it runs on.
struct TapeHeader {
  int64_t realtime_ns;
  int64_t monotonic_ns;
  uint64_t cpu;
  uint64_t ticks;  // the time-stamp counter, which also seeds `rdrand`
  uint64_t ticks_per_ms;
  std::array<CpuLeaf, 4> leaves;  // the first that the call asked for
};

struct TapeEntry {
  uint32_t number;
  uint16_t region_count;  // one for each of the regions in system_call_table.h
  uint16_t update_count;  // what a new mapping holds, or others wrote during a wait
  int64_t result;
  int64_t kernel_ns;  // -1 if it was not measured
  int64_t clock_ns;   // how far the clocks had advanced when it returned
  SystemCallArguments arguments;
};

struct TapeChunk {
  uint64_t address;
  uint64_t size;
};

constexpr uint64_t padded_to_word(uint64_t size) { return (size + 7) & ~uint64_t{7}; }

}  // namespace microflow::runner
