#include <immintrin.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/memory_file.h"
#include "binary/x86/assembler.h"
#include "explain/parameters/measurements.h"
#include "explain/parameters/timed_loop.h"
#include "runner/core_width.h"

namespace microflow {
namespace {

[[gnu::noinline]] void load_each(const std::vector<const uint8_t*>& lines) {
  const uint8_t* const* next = lines.data();
  asm volatile("1: mov (%0), %%rax; cmpb $0, (%%rax); add $8, %0; cmp %1, %0; jne 1b; lfence"
               : "+r"(next)
               : "r"(next + lines.size())
               : "rax", "cc", "memory");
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
  const std::vector<double> costs = measure_often(own_core, 15, [&] {
    if (order == LineOrder::kScattered) std::ranges::shuffle(lines, random);
    for (const uint8_t* line : lines) _mm_clflush(line);
    _mm_mfence();
    const uint64_t began = runner::fenced_ticks();
    load_each(lines);
    return cycles_of_ticks(runner::fenced_ticks() - began) / static_cast<double>(count);
  });
  return costs[costs.size() / 2];
}

// The cycles per line of a chain of jumps that the predictor knows, but whose lines are in DRAM.
double cycles_per_cold_code_line(OwnCore& own_core) {
  constexpr size_t kLines = 128;
  constexpr size_t kSpacing = 7 * kLineSize;
  std::vector<size_t> order(kLines);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin() + 1, order.end(), std::mt19937_64(1));
  Bytes code(kLines * kSpacing, 0xc3);  // ret
  for (size_t index = 0; index + 1 < kLines; ++index) {
    Assembler jump(Address(order[index] * kSpacing));
    std::ranges::copy(jump.jump(Address(order[index + 1] * kSpacing)).code(),
                      &code[order[index] * kSpacing]);
  }
  const MemoryMapping mapped(executable_memory_file("cold-code", as_text(code)).get(), code.size(),
                             PROT_READ | PROT_EXEC);
  const std::vector<double> costs = measure_often(own_core, 15, [&] {
    for (int round = 0; round < 4; ++round) mapped.as<void()>()();
    for (const size_t line : order) _mm_clflush(mapped.as<uint8_t>() + line * kSpacing);
    _mm_mfence();
    const uint64_t began = runner::fenced_ticks();
    mapped.as<void()>()();
    return cycles_of_ticks(runner::fenced_ticks() - began) / kLines;
  });
  return costs[costs.size() / 2];
}

// Times single loads from DRAM, and gives the means of equal parts of them, as factors of the mean.
std::vector<double> measure_dram_spread() {
  constexpr size_t kParts = 32;
  constexpr size_t kInPart = 32;
  // The slowest few are left out, since they may have had an interrupt.
  constexpr size_t kLoads = kParts * kInPart + 2;
  const Bytes memory(kLoads * 8 * kLineSize, 1);
  const auto ticks_to_load = [](const volatile uint8_t* byte) {
    const uint64_t began = runner::fenced_ticks();
    static_cast<void>(*byte);
    return static_cast<double>(runner::fenced_ticks() - began);
  };
  std::vector<double> ticks;
  double hits = 0;
  for (size_t index = 0; index < kLoads; ++index) {
    const uint8_t* byte = &memory[index * index % kLoads * 8 * kLineSize];
    _mm_clflush(byte);
    _mm_mfence();
    ticks.push_back(ticks_to_load(byte));
    hits += std::min(ticks_to_load(byte), ticks.back());
  }
  std::ranges::sort(ticks);
  std::vector<double> spread(kParts);
  for (size_t index = 0; index < kParts * kInPart; ++index)
    spread[index / kInPart] += std::max(ticks[index] - hits / kLoads, 1.0);
  const double mean = std::accumulate(spread.begin(), spread.end(), 0.0) / kParts;
  for (double& factor : spread) factor /= mean;
  return spread;
}

Cycle whole_cycles(double cycles, Cycle least) {
  constexpr double kMost = 5000;
  return cycles > least ? static_cast<Cycle>(std::lround(std::min(cycles, kMost))) : least;
}

}  // namespace

void measure_memory(CoreParameters& core, const Calibration& calibration, OwnCore& own_core) {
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
  core.cold_walk_latency = whole_cycles(measure_cold_walk_ns(own_core) / calibration.ns_per_cycle,
                                        core.page_walk_latency);
  core.dram_spread = measure_dram_spread();
  core.cycles_per_line.back() = cycles_per_cold_line(LineOrder::kRising, own_core);
  // This is how many misses overlap, whether the core's buffers or the memory set the limit.
  const double scattered = cycles_per_cold_line(LineOrder::kScattered, own_core);
  core.miss_buffers =
      std::min(whole_cycles(core.load_latency.back() / scattered, 1), core.load_queue);
  core.code_miss_buffers =
      whole_cycles(core.load_latency.back() / cycles_per_cold_code_line(own_core), 1);
}

}  // namespace microflow
