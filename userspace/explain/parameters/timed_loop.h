// Times short loops of machine code in this process, in cycles.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "base/file.h"
#include "measure/own_core.h"

// The machine code of some assembly text in Intel's syntax, as a ByteView.
#define MICROFLOW_CODE(text)                                                  \
  [] {                                                                        \
    const uint8_t* start = nullptr;                                           \
    const uint8_t* end = nullptr;                                             \
    asm(".pushsection .text.data, \"ax\"; 8: .intel_syntax noprefix; " text   \
        "; .att_syntax; 9: .popsection; lea 8b(%%rip), %0; lea 9b(%%rip), %1" \
        : "=r"(start), "=r"(end));                                            \
    return ByteView(start, end);                                              \
  }()

namespace microflow {

// The body may change the registers that a function may, apart from rdi and rsi. It starts with
// these values:
//   rsi, rax   the address of a cache line whose first word holds that same address
//   rcx        a divisor of 16 bits
//   r8         a dividend of 48 bits, whose low half has 32
//   xmm0-15    a little more than 1, as a double and as a float
class TimedLoop {
 public:
  // One round of the loop has that many copies of the body.
  TimedLoop(ByteView body, size_t copies);

  // The cycles for each copy. `start` replaces the address in rsi and rax.
  double cycles(uint64_t rounds, void* start = nullptr) const;

 private:
  size_t copies_;
  MemoryMapping code_;
};

// Converts a time that has just been measured, at the speed that the core has now.
double cycles_of_ticks(uint64_t ticks);

// Measures several times, each on a free core if there is one in time. Returns the results in
// ascending order.
template <typename Measure>
std::vector<double> measure_often(OwnCore& own_core, size_t count, Measure measure) {
  std::vector<double> results(count);
  for (double& result : results) result = own_core.undisturbed(measure);
  std::ranges::sort(results);
  return results;
}

// The cycles for each copy of the body, when nothing disturbs it.
double least_cycles(ByteView body, OwnCore& own_core);

}  // namespace microflow
