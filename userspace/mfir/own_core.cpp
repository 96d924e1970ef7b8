#include "mfir/own_core.h"

#include <array>
#include <vector>

#include "stats/distribution.h"

namespace microflow {
namespace {

// Each loop has 120 instructions besides its own two, and the adds take a cycle each.
double nops_per_cycle() {
  uint64_t rounds = 200;
  uint64_t sum = 0;
  const int64_t began = monotonic_ns();
  asm volatile(".balign 64; 1: .rept 120; nopl (%%rax); .endr; dec %0; jnz 1b"
               : "+r"(rounds)::"cc");
  const int64_t between = monotonic_ns();
  rounds = 200;
  asm volatile("1: .rept 120; add %0, %1; .endr; dec %0; jnz 1b" : "+r"(rounds), "+r"(sum)::"cc");
  return static_cast<double>(monotonic_ns() - between) / static_cast<double>(between - began);
}

}  // namespace

void OwnCore::bring_up_to_speed() {
  alignas(64) std::array<uint64_t, 16> lines{};
  for (const int64_t end = monotonic_ns() + 5 * kMillisecond; monotonic_ns() < end;) {
    uint64_t rounds = 2000;
    asm volatile(
        "1: .rept 4; mov %0, (%1); mov 64(%1), %%rax; mov 72(%1), %%rax; .endr; dec %0; jnz 1b"
        : "+r"(rounds)
        : "r"(lines.data())
        : "rax", "cc", "memory");
  }
}

bool OwnCore::should_wait() {
  std::vector<double> widths(5);
  for (double& width : widths) width = nops_per_cycle();
  if (median(widths) > 0.9 * dispatch_width_) return false;
  gave_up_ = patience_ns_ <= 0;
  return !gave_up_;
}

}  // namespace microflow
