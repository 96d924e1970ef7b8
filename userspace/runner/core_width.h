// Detects whether this core's other hardware thread is busy, by measuring how many instructions we
// can issue in a cycle. That works even in a virtual machine, which cannot see the other thread.
// Both the runner and its parent use it.
#pragma once

#include <cstdint>

namespace microflow::runner {

inline constexpr uint64_t kWidthScale = 1000;

inline uint64_t fenced_ticks() {
  __builtin_ia32_lfence();
  const uint64_t ticks = __builtin_ia32_rdtsc();
  __builtin_ia32_lfence();
  return ticks;
}

// How many instructions the core renames in a cycle, times kWidthScale. It compares a loop of
// independent instructions with a chain of dependent adds, which take one cycle each. A round of
// the first has 60 instructions, counting the fused branch as one, and a round of the second takes
// 60 cycles. The first uses zeroing idioms and not nops, since Zen 4 takes nops two at a time.
// They are three bytes long, since Zen 5 cannot fetch two-byte instructions at its full width.
[[gnu::noinline]] inline uint64_t width_over(uint64_t chain_rounds) {
  constexpr uint64_t kWideRoundsInOne = 6;
  uint64_t rounds = kWideRoundsInOne * chain_rounds;
  uint64_t sum = 0;
  const uint64_t first = fenced_ticks();
  const uint64_t began = fenced_ticks();
  asm volatile(".balign 64; 1: .rept 59; xor %%r8d, %%r8d; .endr; dec %0; jnz 1b"
               : "+r"(rounds)::"r8", "cc");
  const uint64_t between = fenced_ticks();
  asm volatile("1: .rept 60; add %0, %1; .endr; dec %0; jnz 1b"
               : "+r"(chain_rounds), "+r"(sum)::"cc");
  const uint64_t ended = fenced_ticks();
  const uint64_t timer = began - first;
  if (between - began <= timer || ended - between <= timer) return 0;
  return kWidthScale * kWideRoundsInOne * (ended - between - timer) / (between - began - timer);
}

// It takes about 2 µs. The first try only brings its code back into the caches.
inline uint64_t gauge_core_width() {
  width_over(2);
  return width_over(64);
}

}  // namespace microflow::runner
