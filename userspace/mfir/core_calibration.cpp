// Measures what no scheduling model has: the costs of memory and of a misprediction.
#include <algorithm>
#include <cmath>
#include <random>

#include "base/clock.h"
#include "mfir/core_parameters.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

// Branches on each of the 32 highest bits of each word.
[[gnu::noinline]] void branch_on_bits(const std::vector<uint64_t>& words) {
  uint64_t bits = 0;
  for (const uint64_t next : words) {
    asm volatile(".rept 32; add %0, %0; jnc 1f; nop; 1:\n.endr" : "+r"(bits) : "r"(next) : "cc");
    bits = next;
  }
}

[[gnu::noinline]] void spend_cycles(uint64_t hundreds) {
  uint64_t sum = 0;
  asm volatile("1: .rept 100; add %1, %0; .endr; dec %1; jnz 1b"
               : "+r"(sum), "+r"(hundreds)
               :
               : "cc");
}

template <typename Action>
double nanoseconds_for(Action action) {
  const int64_t began = monotonic_ns();
  action();
  return static_cast<double>(monotonic_ns() - began);
}

double cycles_per_misprediction() {
  constexpr size_t kWords = 512;
  constexpr uint64_t kHundreds = 500;
  std::mt19937_64 random(1);
  std::vector<uint64_t> words(kWords);
  std::vector<double> costs;
  for (int round = 0; round < 15; ++round) {
    std::ranges::fill(words, 0x5555'5555'5555'5555);
    branch_on_bits(words);
    const double predicted = nanoseconds_for([&] { branch_on_bits(words); });
    std::ranges::generate(words, std::ref(random));
    const double guessed = nanoseconds_for([&] { branch_on_bits(words); });
    const double cycle = nanoseconds_for([] { spend_cycles(kHundreds); }) / (kHundreds * 100);
    // Half of the guesses are wrong.
    costs.push_back((guessed - predicted) / cycle / (kWords * 16));
  }
  return median(costs);
}

Cycle whole_cycles(double cycles, Cycle least) {
  constexpr double kMost = 5000;
  return cycles > least ? static_cast<Cycle>(std::lround(std::min(cycles, kMost))) : least;
}

}  // namespace

CoreParameters calibrated(CoreParameters core, const Calibration& calibration) {
  // L1's latency is known exactly, and is too short to measure that well.
  for (size_t level = 1; level < core.load_latency.size(); ++level) {
    const double beyond_l1 = calibration.load_ns.at(level) - calibration.load_ns.front();
    core.load_latency.at(level) =
        whole_cycles(core.load_latency.front() + beyond_l1 / calibration.ns_per_cycle,
                     core.load_latency.at(level - 1));
  }
  core.page_walk_latency =
      whole_cycles(calibration.cold_tlb_ns / calibration.ns_per_cycle, core.second_tlb_latency);
  // The model itself takes this long from the next branch's dispatch to its result.
  constexpr double kCyclesToResolve = 2;
  core.mispredict_penalty = whole_cycles(cycles_per_misprediction() - kCyclesToResolve, 1);
  return core;
}

}  // namespace microflow
