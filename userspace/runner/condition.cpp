#include "runner/condition.h"

#include <sys/mman.h>

#include "runner/protocol.h"
#include "runner/system.h"

namespace microflow::runner {
namespace {

void load(uint64_t address) { asm volatile("cmpb $0, (%0)" : : "r"(address) : "cc"); }

// Makes the branch predictor forget what it has learnt. A predictor keeps useful histories until it
// has been wrong very often: on Zen 4, about 130,000 times. The second loop is for indirect
// branches, which have a table of their own.
void branch_at_random() {
  uint64_t bits = __builtin_ia32_rdtsc();
  asm volatile(R"(
      mov $4096, %%ecx
    1: .rept 4
        imul $0x7f4a7c15, %0, %0; add %%rcx, %0
        .rept 16; rol %0; jc 2f; nop; 2:
        .endr
      .endr
      dec %%ecx; jnz 1b
      mov $32, %%ecx
    3: .rept 1024
        imul $0x7f4a7c15, %0, %0; add %%rcx, %0
        mov %0, %%rdx; shr $61, %%rdx; lea 4f(%%rip), %%rsi; add %%rsi, %%rdx; jmp *%%rdx
        4: .fill 8, 1, 0x90
      .endr
      dec %%ecx; jnz 3b)"
               : "+a"(bits)
               :
               : "rcx", "rdx", "rsi", "cc");
}

// The parent asks for clflushopt only if the CPU has it. On a CPU without cldemote, that is a nop.
void act(Action action, uint64_t address) {
  // NOLINTBEGIN(bugprone-branch-clone): the check does not look inside `asm`
  switch (action) {
    case Action::kLoad: load(address); break;
    case Action::kFlush: asm volatile("clflush (%0)" : : "r"(address) : "memory"); break;
    case Action::kFlushUnordered:
      asm volatile("clflushopt (%0)" : : "r"(address) : "memory");
      break;
    case Action::kDemote: asm volatile("cldemote (%0)" : : "r"(address) : "memory"); break;
    case Action::kPrefetchToL1: asm volatile("prefetcht0 (%0)" : : "r"(address)); break;
    case Action::kPrefetchToL2: asm volatile("prefetcht1 (%0)" : : "r"(address)); break;
    case Action::kPrefetchToL3: asm volatile("prefetcht2 (%0)" : : "r"(address)); break;
    case Action::kSettle: asm volatile("mfence; lfence" : : : "memory"); break;
    case Action::kRun: reinterpret_cast<void (*)()>(address)(); break;
    case Action::kForgetHistories: branch_at_random(); break;
    case Action::kFlushTlb:
      // The kernel flushes the TLB only when a permission is taken away, so grant one first.
      system_call(SYS_mprotect, address, kTlbFlushSize, PROT_READ | PROT_WRITE);
      system_call(SYS_mprotect, address, kTlbFlushSize, PROT_NONE);
      break;
    case Action::kSweep: break;
  }
  // NOLINTEND(bugprone-branch-clone)
}

}  // namespace

void condition(const uint64_t* words, uint64_t count) {
  for (const uint64_t* end = words + count; words < end; ++words) {
    const auto action = static_cast<Action>(*words & kActionMask);
    uint64_t address = *words & ~kActionMask;
    if (action != Action::kSweep) {
      act(action, address);
      continue;
    }
    const uint64_t stride = static_cast<uint32_t>(*++words);
    for (uint64_t left = *words >> 32; left > 0; --left, address += stride) load(address);
  }
}

}  // namespace microflow::runner
