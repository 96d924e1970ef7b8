// How the runner and its parent talk. The parent writes a batch of steps into shared memory and
// sends one byte; the runner carries them out and sends one byte back. Recorded code can write
// anywhere in the runner, so the parent believes nothing it reads without checking.
#pragma once

#include <array>
#include <cstdint>

#include "runner/tape_format.h"

namespace microflow::runner {

// The runner lives where real processes have nothing: below PIE executables, shared libraries and
// sanitizer heaps, and far above everything else. The Makefile links it at kBase.
inline constexpr uint64_t kBase = 0x3a5a'0000'0000;
// For the parent's tracing and conditioning code.
inline constexpr uint64_t kToolsAddress = kBase + 0x0100'0000;
inline constexpr uint64_t kSharedAddress = kBase + 0x1000'0000;
inline constexpr uint64_t kVdsoAddress = kBase + 0x2000'0000;
inline constexpr uint64_t kArenaAddress = kBase + 0x4000'0000;  // for a call's own mmap()
inline constexpr uint64_t kEnd = kArenaAddress + 0x4000'0000;
inline constexpr uint64_t kLowestMappable = 0x10000;
inline constexpr uint64_t kUserSpaceEnd = 0x7fff'ffff'f000;

inline constexpr int kChannelFd = 0;
inline constexpr int kSharedFd = 1;   // closed once mapped
inline constexpr int kCounterFd = 2;  // only in a runner that counts events, which may only read it
// The target's /proc/PID/mem and /proc/PID/pagemap, read-only, and only in a runner that the
// recorder starts.
inline constexpr int kMemoryFd = 3;
inline constexpr int kPagemapFd = 4;
inline constexpr int kFirstOtherFd = 5;

enum class Operation : uint32_t {
  kMap,  // zeroes, readable and writable
  kProtect,
  kUnmap,
  kDiscard,  // like kUnmap, but the runner may fetch those pages again; they must be writable
  kWrite,
  kRead,
  kCall,        // data is a CallFrame, a RegionInput if it is a region, and `size` bytes of tape
  kExtendTape,  // data is more entries for the tape of the call that last trapped
  kResume,      // goes on with that call; data is a CallFrame, for the result
  kCondition,   // data is a list of Actions
  kCount,       // data gets a reading of the counters
  kGauge,       // data gets gauge_core_width()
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
  kSettle,           // waits for the earlier actions to complete
  kSweep,            // loads many lines; the next word is their count << 32 | their stride
  kRun,              // calls the code there
  kForgetHistories,  // clears the branch predictor's histories, in about a millisecond
  kFlushTlb,         // by changing the protection of kTlbFlushSize bytes there
};
inline constexpr uint64_t kActionMask = 63;
// For a range of more than 33 pages, the kernel flushes the whole TLB.
inline constexpr uint64_t kTlbFlushSize = 40 << 12;

// While the trap flag is set, each instruction appends one of these to a log. The word at
// kToolsAddress points to the log's end.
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

// As CallInput::entry, this stands for a function that only returns. It measures the timer's cost.
inline constexpr uint64_t kEmptyFunction = 0;

// Some instructions read the machine and not the program. The parent replaces each by this byte,
// which is no instruction in 64-bit mode, then a MachineInput, and then nops. The runner gives a
// call with a tape the same values in every run.
inline constexpr uint8_t kMachineInputOpcode = 0x06;
enum MachineInput : uint8_t {
  kRdtsc = 1,
  kRdtscp,
  kCpuid,
  kRdrand32 = 0x10,  // plus the number of the register; these two stand for rdseed too
  kRdrand64 = 0x20,
};

// The time-stamp counter as a call with a tape sees it. Each reading first adds the step.
struct TickCounter {
  uint64_t ticks;
  uint64_t step;
  uint64_t cpu;
};

// Whether the runner fetches missing pages from the target; see page_fetch.h.
enum class Fetching : uint8_t { kNone, kPlain, kNotingWrites };

// entry.S knows the layout of these two.
struct CallInput {
  std::array<uint64_t, 16> registers;  // in encoding order; rsp points to the return address
  std::array<std::array<uint64_t, 2>, 8> xmm;
  uint64_t mxcsr;
  uint64_t entry;
  uint64_t tls_base;
  uint64_t extra_calls;  // made straight after the first, within the same timing

  // For a call with a tape. Its clocks start this much later than the tape says, and each reading
  // moves them on by a step.
  int64_t clock_shift_ns;
  int64_t clock_step_ns;
  bool logs_tape;        // fill Shared::tape_log and Shared::kernel_accesses
  bool is_tape_growing;  // a system call past its end traps, even if it could be emulated
  Fetching fetching;
  bool is_region;  // it is jumped to, rsp is as given, and it ends by a jump to a RegionExit
};

// entry.S knows the layout of this too.
struct RegionInput {
  std::array<uint8_t, 512> legacy;  // for FXRSTOR
  std::array<std::array<uint64_t, 2>, 16> upper_halves;
  uint64_t flags;
  bool has_avx;
  bool has_upper_halves;  // some are not zero
};

// The addresses of code that ends a pass through a region.
struct RegionExit {
  uint64_t plain;
  uint64_t with_rax_saved;  // for a jump that needs rax, and has first stored it at `saved_rax`
  uint64_t saved_rax;
};

struct CallOutput {
  uint64_t rax;
  uint64_t rdx;
  std::array<std::array<uint64_t, 2>, 2> xmm;
  uint64_t start_ticks;
  uint64_t end_ticks;
  // A segment register, which is set to 1 before the call. Returning from an interrupt or an
  // exception clears it, so 0 means that the timing was disturbed.
  uint64_t segment;
  uint64_t mxcsr;
  std::array<std::array<uint64_t, 2>, 2> x87;  // st0 and st1, ten bytes each
  std::array<uint64_t, 16> registers;          // only for a region
};

// Why a call did not return. It ends its batch.
struct Trap {
  int32_t signal;  // 0 if it did return
  int32_t system_call;
  uint64_t address;
  uint64_t instruction;
  uint64_t stack_pointer;
  uint32_t is_page_fault;
  uint32_t is_write;
  SystemCallArguments arguments;
};

// Memory that a played system call has read or written.
struct KernelAccess {
  uint64_t address;
  uint64_t size;
  bool writes;
};
inline constexpr uint32_t kMaxKernelAccesses = 4096;

// How much of its tape a call has played. A log that has overflowed has a size past its limit.
struct Playback {
  uint32_t system_calls;
  uint32_t clock_reads;
  uint32_t trapped;  // of both, those that came by way of a signal
  uint32_t access_count;
  uint64_t log_size;
  uint64_t ticks;  // that went to playing system calls
};

struct CallFrame {
  CallInput input;
  CallOutput output;
  Trap trap;
  uint64_t emulated_system_calls;
  uint64_t emulation_ticks;
  Playback played;
};

// A mapping that must move together with the vDSO.
struct VdsoPart {
  int64_t offset;
  uint64_t size;
};

// The pages that the runner has fetched by itself. The parent empties the list.
inline constexpr uint32_t kMaxFetchedPages = 64;
struct FetchEvent {
  uint64_t page;
  bool is_new;  // otherwise a page that was fetched earlier is now written for the first time
  bool is_write;
};
struct FetchedPages {
  // Bytes that the parent wants laid over them. These follow each other in `overlay_bytes`.
  uint32_t overlay_count;
  std::array<TapeChunk, 64> overlays;
  std::array<uint8_t, 128 << 10> overlay_bytes;

  uint32_t count;
  std::array<FetchEvent, kMaxFetchedPages> events;
  alignas(64) std::array<std::array<uint8_t, 4096>, kMaxFetchedPages> bytes;
};

inline constexpr uint32_t kMaxSteps = 1 << 15;
inline constexpr uint64_t kDataSize = 4 << 20;

struct Shared {
  // Set before the runner starts.
  std::array<VdsoPart, 4> vdso_parts;
  bool has_counters;
  bool reads_target;
  // Set before its first reply.
  uint64_t vdso_address;
  uint64_t tape_player;  // see play_without_trap in entry.S
  RegionExit region_exit;

  uint32_t sample_period_us;  // 0 for no samples
  uint32_t sample_count;      // the parent sets it back
  std::array<uint64_t, 4096> samples;

  uint32_t step_count;
  uint32_t steps_done;  // counts up as the batch runs
  int32_t error;        // the errno of the step that failed

  std::array<Step, kMaxSteps> steps;
  alignas(64) std::array<uint8_t, kDataSize> data;

  // What the last call asked for, as a tape.
  alignas(64) std::array<uint8_t, kMaxTapeSize> tape_log;
  std::array<KernelAccess, kMaxKernelAccesses> kernel_accesses;

  TickCounter counter;
  FetchedPages fetched;
};

}  // namespace microflow::runner
