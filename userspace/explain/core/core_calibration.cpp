// Measures what LLVM's scheduling models lack: the costs of memory and of a misprediction.
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/clock.h"
#include "explain/core/core_parameters.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

constexpr int kCalibrationRounds = 15;

// Branches on each of the 32 highest bits of each word.
[[gnu::noinline]] void branch_on_bits(const std::vector<uint64_t>& words) {
  uint64_t bits = 0;
  for (const uint64_t next : words) {
    asm volatile(".rept 32; add %0, %0; jnc 1f; nop; 1:\n.endr" : "+r"(bits) : "r"(next) : "cc");
    bits = next;
  }
}

[[gnu::noinline]] void load_each(const std::vector<const uint8_t*>& lines) {
  const uint8_t* const* next = lines.data();
  asm volatile("1: mov (%0), %%rax; cmpb $0, (%%rax); add $8, %0; cmp %1, %0; jne 1b; lfence"
               : "+r"(next)
               : "r"(next + lines.size())
               : "rax", "cc", "memory");
}

[[gnu::noinline]] void spend_cycles(uint64_t hundreds) {
  uint64_t sum = 0;
  asm volatile("1: .rept 100; add %1, %0; .endr; dec %1; jnz 1b"
               : "+r"(sum), "+r"(hundreds)
               :
               : "cc");
}

template <typename Action>
double cycles_for(Action action) {
  constexpr uint64_t kHundreds = 500;
  const int64_t began = monotonic_ns();
  action();
  const int64_t ended = monotonic_ns();
  spend_cycles(kHundreds);
  return static_cast<double>(ended - began) / static_cast<double>(monotonic_ns() - ended) *
         kHundreds * 100;
}

template <typename Measure>
double median_of_rounds(OwnCore& own_core, Measure measure) {
  std::vector<double> costs(kCalibrationRounds);
  for (double& cost : costs) cost = own_core.undisturbed(measure);
  return median(costs);
}

double cycles_per_misprediction(OwnCore& own_core) {
  constexpr size_t kWords = 512;
  std::mt19937_64 random(1);
  std::vector<uint64_t> words(kWords);
  return median_of_rounds(own_core, [&] {
    std::ranges::fill(words, 0);
    branch_on_bits(words);
    const double predicted = cycles_for([&] { branch_on_bits(words); });
    std::ranges::generate(words, std::ref(random));
    // Each word makes 32 random branches, half of which are mispredicted.
    return (cycles_for([&] { branch_on_bits(words); }) - predicted) / (kWords * 16);
  });
}

enum class LineOrder : uint8_t { kRising, kScattered };

// The cycles per line of independent loads from DRAM.
double cycles_per_cold_line(LineOrder order, OwnCore& own_core) {
  const size_t count = order == LineOrder::kRising ? 2048 : 512;
  // Scattered lines are far enough apart that loading one does not prefetch another.
  const size_t spacing = order == LineOrder::kRising ? kLineSize : 16 * kLineSize;
  std::mt19937_64 random(1);
  const Bytes memory(count * spacing, 1);
  std::vector<const uint8_t*> lines;
  for (size_t offset = 0; offset < memory.size(); offset += spacing)
    lines.push_back(&memory[offset + random() % spacing / kLineSize * kLineSize]);
  return median_of_rounds(own_core, [&] {
    if (order == LineOrder::kScattered) std::ranges::shuffle(lines, random);
    for (const uint8_t* line : lines) _mm_clflush(line);
    _mm_mfence();
    return cycles_for([&] { load_each(lines); }) / static_cast<double>(count);
  });
}

Cycle whole_cycles(double cycles, Cycle least) {
  constexpr double kMost = 5000;
  return cycles > least ? static_cast<Cycle>(std::lround(std::min(cycles, kMost))) : least;
}

}  // namespace

CoreParameters calibrated(CoreParameters core, const Calibration& calibration, OwnCore& own_core) {
  // Measure the other levels relative to L1, whose latency is known exactly and is too short to
  // measure as well.
  for (size_t level = 1; level < core.load_latency.size(); ++level) {
    const double beyond_l1 = calibration.load_ns.at(level) - calibration.load_ns.front();
    core.load_latency.at(level) =
        whole_cycles(core.load_latency.front() + beyond_l1 / calibration.ns_per_cycle,
                     core.load_latency.at(level - 1));
  }
  core.page_walk_latency =
      whole_cycles(calibration.cold_tlb_ns / calibration.ns_per_cycle, core.second_tlb_latency);
  core.cycles_per_line.back() = cycles_per_cold_line(LineOrder::kRising, own_core);
  // Memory may take fewer requests at once than the core has buffers for.
  core.miss_buffers = std::min(
      core.miss_buffers,
      whole_cycles(core.load_latency.back() / cycles_per_cold_line(LineOrder::kScattered, own_core),
                   1));
  // The model already takes this long from the next branch's dispatch to its result, so leave that
  // out of the penalty.
  constexpr double kCyclesToResolve = 2;
  core.mispredict_penalty = whole_cycles(cycles_per_misprediction(own_core) - kCyclesToResolve, 1);
  return core;
}

}  // namespace microflow
