#include "explain/parameters/timed_loop.h"

#include <sys/mman.h>

#include "base/memory_file.h"
#include "binary/x86/assembler.h"
#include "runner/core_width.h"

namespace microflow {

TimedLoop::TimedLoop(ByteView body, size_t copies) : copies_(copies) {
  constexpr uint8_t kIfZero = 4;
  Assembler code;
  code.append(
      MICROFLOW_CODE("movabs rax, 0x3ff000003f800001; movq xmm0, rax; punpcklqdq xmm0, xmm0;"
                     ".irp n,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps xmm\\n, xmm0; .endr;"
                     "mov rax, rsi; mov ecx, 40503; movabs r8, 0x9e37f9b97f4b"));
  while (code.here().value() % kLineSize != 0) code.emit(Mnemonic::kNop);
  const Address top = code.here();
  code.append(body, copies).emit(Mnemonic::kAdd, {kRdi, int64_t{-1}});
  code.short_jump_if(kIfZero, code.here() + Assembler::kShortJumpSize + Assembler::kJumpSize);
  const Bytes& bytes = code.jump(top).emit(Mnemonic::kRet).code();
  code_ = MemoryMapping(executable_memory_file("timed-loop", as_text(bytes)).get(), bytes.size(),
                        PROT_READ | PROT_EXEC);
}

// It takes the difference between two lengths of run, which leaves out the cost of starting one.
double TimedLoop::cycles(uint64_t rounds, void* start) const {
  alignas(kLineSize) std::array<void*, 16> line{};
  line.front() = line.data();
  const auto ticks_for = [&](uint64_t count) {
    const uint64_t began = runner::fenced_ticks();
    code_.as<void(uint64_t, void*)>()(count, start != nullptr ? start : line.data());
    return runner::fenced_ticks() - began;
  };
  ticks_for(rounds);
  const uint64_t shorter = ticks_for(1);
  const uint64_t longer = std::max(ticks_for(rounds + 1), shorter);
  return cycles_of_ticks(longer - shorter) / static_cast<double>(rounds * copies_);
}

double cycles_of_ticks(uint64_t ticks) {
  constexpr uint64_t kHundreds = 100;
  uint64_t left = kHundreds;
  uint64_t sum = 0;
  const uint64_t first = runner::fenced_ticks();
  const uint64_t began = runner::fenced_ticks();
  asm volatile("1: .rept 100; add %1, %0; .endr; dec %1; jnz 1b" : "+r"(sum), "+r"(left)::"cc");
  const auto chain = static_cast<double>(runner::fenced_ticks() - began);
  return static_cast<double>(ticks) * 100 * kHundreds /
         std::max(chain - static_cast<double>(began - first), chain / 2);
}

// The very least may be one in which an interrupt lengthened the chain that gives the cycle.
double least_cycles(ByteView body, OwnCore& own_core) {
  constexpr size_t kLoopBytes = 600;
  const TimedLoop loop(body, std::max<size_t>(1, kLoopBytes / body.size()));
  return measure_often(own_core, 7, [&] { return loop.cycles(60); }).at(1);
}

}  // namespace microflow
