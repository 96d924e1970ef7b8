// How the runner and its parent talk. The parent writes a batch of steps into shared memory and
// sends one byte; the runner carries them out and sends one byte back. Recorded code can write
// anywhere in the runner, so the parent believes nothing it reads without checking.
#pragma once

#include <array>
#include <cstdint>

namespace microflow::runner {

// The runner lives where real processes have nothing: below PIE executables, shared libraries and
// sanitizer heaps, and far above everything else. The Makefile links it at kBase.
inline constexpr uint64_t kBase = 0x3a5a'0000'0000;
inline constexpr uint64_t kToolsAddress = kBase + 0x0100'0000;  // the parent lays this out
inline constexpr uint64_t kSharedAddress = kBase + 0x1000'0000;
inline constexpr uint64_t kVdsoAddress = kBase + 0x2000'0000;
inline constexpr uint64_t kArenaAddress = kBase + 0x4000'0000;  // for a call's own mmap()
inline constexpr uint64_t kEnd = kArenaAddress + 0x4000'0000;
inline constexpr uint64_t kUserSpaceEnd = 0x7fff'ffff'f000;

inline constexpr int kChannelFd = 0;
inline constexpr int kSharedFd = 1;   // closed once mapped
inline constexpr int kCounterFd = 2;  // only in a runner that counts events, which may only read it

enum class Operation : uint32_t {
  kMap,  // zeroes, readable and writable
  kProtect,
  kUnmap,
  kWrite,
  kRead,
  kCall,       // data is a CallFrame
  kResume,     // goes on with the call that last faulted; data is a CallFrame, for the result
  kCondition,  // data is a list of Actions
  kCount,      // data gets a reading of the counters
  kGauge,      // data gets gauge_core_width()
};

// What to do to the caches. Each is the low six bits of a word whose other bits are an address.
enum class Action : uint8_t {
  kLoad,
  kFlush,
  kFlushUnordered,
  kDemote,
  kPrefetchToL1,
  kPrefetchToL2,
  kPrefetchToL3,
  kSettle,           // waits for those before
  kSweep,            // loads many lines; the next word is their count << 32 | their stride
  kRun,              // calls the code there
  kForgetHistories,  // of branches, which takes about a millisecond
  kFlushTlb,         // by changing the protection of kTlbFlushSize bytes there
};
inline constexpr uint64_t kActionMask = 63;
// Above 33 pages, the kernel flushes everything.
inline constexpr uint64_t kTlbFlushSize = 40 << 12;

// While the trap flag is set, each instruction adds one of these at the address in the word at
// kToolsAddress.
struct SteppedInstruction {
  uint64_t address;
  std::array<uint64_t, 16> registers;
};

struct Step {
  Operation operation;
  uint32_t protection;
  uint64_t address;
  uint64_t size;
  uint64_t data;  // an offset into Shared::data
};

// An entry that stands for a function that only returns, to measure the timer with.
inline constexpr uint64_t kEmptyFunction = 0;

// entry.S knows the layout of these two.
struct CallInput {
  std::array<uint64_t, 16> registers;  // in encoding order; rsp points to the return address
  std::array<std::array<uint64_t, 2>, 8> xmm;
  uint64_t mxcsr;
  uint64_t entry;
  uint64_t tls_base;
  uint64_t extra_calls;  // made straight after the first, within the same timing
};

struct CallOutput {
  uint64_t rax;
  uint64_t rdx;
  std::array<std::array<uint64_t, 2>, 2> xmm;
  uint64_t start_ticks;
  uint64_t end_ticks;
  // Set to 1 before the call. Returning from an interrupt or an exception clears it.
  uint64_t segment;
};

// Why a call did not return. It ends its batch.
struct Trap {
  int32_t signal;  // 0 if it did return
  int32_t system_call;
  uint64_t address;
  uint64_t instruction;
  uint32_t is_page_fault;
  uint32_t is_write;
};

struct CallFrame {
  CallInput input;
  CallOutput output;
  Trap trap;
  uint64_t emulated_system_calls;
  uint64_t emulation_ticks;
};

// A mapping that must move together with the vDSO.
struct VdsoPart {
  int64_t offset;
  uint64_t size;
};

inline constexpr uint32_t kMaxSteps = 1 << 15;
inline constexpr uint64_t kDataSize = 4 << 20;

struct Shared {
  // Set before the runner starts.
  std::array<VdsoPart, 4> vdso_parts;
  bool has_counters;
  // Set before its first reply.
  uint64_t vdso_address;

  uint32_t step_count;
  uint32_t steps_done;  // counts up as the batch runs
  int32_t error;        // the errno of the step that failed

  std::array<Step, kMaxSteps> steps;
  alignas(64) std::array<uint8_t, kDataSize> data;
};

}  // namespace microflow::runner
