// The memory that the stubs in a patched process share with the recorder.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "collector.h"

namespace microflow::stub {

// Where entry.S has its two routines.
inline constexpr uint64_t kEnterOffset = 0;
inline constexpr uint64_t kLeaveOffset = 256;

inline constexpr size_t kJumpSize = 5;
using JumpBytes = std::array<uint8_t, kJumpSize>;

// What has been done to the process. A later recorder reads this to undo what a killed one left, so
// its layout may change only together with the magic number.
struct Ledger {
  static constexpr uint64_t kMagic = 0x3162'7574'7366'6d7f;
  static constexpr size_t kMostPages = size_t{2} * MF_MAX_SITES;

  struct Jump {
    uint64_t address;
    JumpBytes original;
    JumpBytes patched;
  };

  uint64_t magic;
  uint32_t jump_count;
  uint32_t page_count;
  std::array<Jump, MF_MAX_SITES> jumps;
  std::array<uint64_t, kMostPages> landing_pages;
};

// The recorder writes these, and the stubs read them.
struct alignas(4096) Settings {
  uint32_t cpu_count;
  uint32_t is_admitting;  // calls may begin
  uint32_t histogram_set;
  uint32_t watches_tails;
  uint32_t has_rdpid;
  uint64_t deadline_ticks;  // after this, the stubs go idle
  uint64_t ns_per_tick;     // with 24 bits after the point
  uint64_t hit_cost_ns;     // of one pass through a stub
  uint64_t doorbell;        // code that has a uprobe, by which a stub calls the BPF program
  uint64_t doorbell_frame;  // the bytes that it takes off the stack before it returns
  uint64_t has_expired;     // a stub sets this when it has seen the deadline pass
};
inline constexpr int kTickFractionBits = 24;

struct alignas(64) Function {
  uint64_t sample_threshold;  // BPF hears of a call if its random 32-bit key is under this
  uint64_t slow_ns;           // or if it takes at least this long; 0 for none
  uint32_t raises_slow_ns;    // each slow call then has to be slower than the last
  uint32_t leaves_unseen;
  // The return addresses of calls that ended without passing a stub.
  alignas(64) std::array<uint64_t, 8> unwatched_returns;
};

// A call in flight.
struct alignas(64) Frame {
  enum Kind : uint32_t {
    kTimed,
    kSampled,  // BPF follows it, and it stays out of the histogram
    kSuspect,  // it may have begun earlier than we saw
  };

  uint64_t start_ticks;  // 0 until its clock starts
  uint64_t return_address;
  uint64_t entry;
  uint64_t cost_before_ns;  // its CPU's total
  uint32_t cpu;
  Kind kind;
  uint64_t flags;  // these two only with --tail
  std::array<uint64_t, 16> registers;
};

// A call's key is its function and the stack address of its return address. The key's hash chooses
// a set of kWays frames, of which the call takes a free one.
inline constexpr int kFunctionShift = 56;
inline constexpr int kSetBits = 10;
inline constexpr size_t kWays = 4;
inline constexpr size_t kFrameCount = kWays << kSetBits;

struct Counts {
  uint64_t entries;
  uint64_t completed;
  uint64_t abandoned;
  uint64_t unpaired;
  uint64_t untimed;
};

// Only threads that run on this CPU write it, so they need no atomic instructions.
struct alignas(64) Cpu {
  uint64_t hits;
  uint64_t hit_limit;  // the governor is woken when `hits` reaches this
  uint64_t cost_ns;    // of the hits, and of calling BPF
  uint64_t rings;      // of the doorbell, other than for slow calls or holds
  uint64_t ring_ns;    // what those took
  uint64_t random;
  uint64_t is_thread_unwatched;  // BPF is to start following the next thread's kernel events
  std::array<Counts, MF_MAX_FUNCTIONS> counts;
};

// It is followed by a Cpu for each CPU, and then by the histograms.
struct Shared {
  Ledger ledger;
  Settings settings;
  std::array<Function, MF_MAX_FUNCTIONS> functions;
  std::array<uint64_t, kFrameCount> keys;  // 0 for a free frame
  std::array<Frame, kFrameCount> frames;
};

constexpr size_t cpu_offset(size_t cpu) { return sizeof(Shared) + cpu * sizeof(Cpu); }

// Each function has two sets, with a histogram for each CPU.
constexpr size_t histogram_offset(size_t cpu_count, size_t function, size_t set, size_t cpu) {
  return cpu_offset(cpu_count) + ((2 * function + set) * cpu_count + cpu) * sizeof(mf_histogram);
}

// What happens at a site. These lie among the stubs' code.
struct Action {
  uint64_t entry;        // the function's first instruction
  int32_t stack_growth;  // these two are as in mf_action
  uint8_t frame_base;
  bool is_escape;
  uint16_t function;
};

// It is followed by its actions. An entry has one, and an exit one for each function that can end
// there.
struct Site {
  uint64_t gate;  // the address of a word that points to the Shared, or is 0 to keep the stubs idle
  uint64_t action_count;
};

}  // namespace microflow::stub
