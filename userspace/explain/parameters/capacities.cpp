// Finds the size of each structure as the point at which a loop that needs more of it slows down.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include "binary/x86/assembler.h"
#include "explain/parameters/measurements.h"
#include "explain/parameters/timed_loop.h"

namespace microflow {
namespace {

// The largest size from `least` to `most` whose cycles are under `limit`, to within 3%.
uint32_t largest_under(double limit, uint32_t least, uint32_t most,
                       const std::function<double(uint32_t)>& cycles_of) {
  while (most - least > 1 + least / 32) {
    const auto middle = static_cast<uint32_t>(std::lround(std::sqrt(1.0 * least * most)));
    (cycles_of(middle) < limit ? least : most) = middle;
  }
  return least;
}

double quiet_cycles(const TimedLoop& loop, uint64_t rounds, OwnCore& own_core,
                    void* start = nullptr) {
  return measure_often(own_core, 4, [&] { return loop.cycles(rounds, start); }).at(1);
}

// Two long chains of square roots take turns, with fillers between them. They overlap for as long
// as all the fillers fit. The first chain's result is in rax and xmm2, for fillers that wait.
uint32_t room_for(ByteView filler, OwnCore& own_core) {
  const auto cycles_of = [&](uint32_t count) {
    Assembler body;
    body.append(
        MICROFLOW_CODE(".rept 16; sqrtsd xmm0, xmm0; .endr; movq rax, xmm0; movaps xmm2, xmm0"));
    body.append(filler, count);
    body.append(
        MICROFLOW_CODE(".rept 16; sqrtsd xmm1, xmm1; .endr; movq rax, xmm1; movaps xmm2, xmm1"));
    return quiet_cycles(TimedLoop(body.append(filler, count).code(), 1), 20, own_core);
  };
  return largest_under(1.5 * cycles_of(4), 8, 1000, cycles_of);
}

// Chases pointers through one line in each of so many pages.
class PageChase {
 public:
  static constexpr uint32_t kMostPages = 256;

  double cycles(uint32_t pages, OwnCore& own_core) {
    std::vector<uint32_t> order(pages);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937_64(pages));
    for (uint32_t index = 0; index < pages; ++index)
      node(order[index]) = &node(order[(index + 1) % pages]);
    return quiet_cycles(loop_, std::max(2 * pages / kLoads, 20U), own_core, &node(0));
  }

 private:
  static constexpr uint32_t kLoads = 64;

  // The lines are spread over the sets of each cache.
  void*& node(uint32_t page) {
    return memory_[(page * kPageSize + (page + page / 64) % 64 * kLineSize) / kWord];
  }

  std::vector<void*> memory_ = std::vector<void*>(kMostPages * kPageSize / kWord);
  TimedLoop loop_{MICROFLOW_CODE("mov rax, [rax]"), kLoads};
};

void measure_first_tlb(CoreParameters& core, OwnCore& own_core) {
  PageChase chase;
  const double hit = chase.cycles(16, own_core);
  const double miss = chase.cycles(256, own_core);
  // With transparent huge pages, none of this misses.
  if (miss < hit + 2) return;
  core.second_tlb_latency = static_cast<Cycle>(std::lround(miss - hit));
  const uint32_t entries = largest_under(
      (3 * hit + miss) / 4, 16, 256, [&](uint32_t pages) { return chase.cycles(pages, own_core); });
  core.data_tlb = {entries, entries};
}

// Each word makes 32 random branches, half of which are mispredicted.
double cycles_per_misprediction(OwnCore& own_core) {
  constexpr uint64_t kWords = 256;
  const auto cycles_with = [&](ByteView next_word) {
    Assembler body;
    body.append(next_word).append(MICROFLOW_CODE("add rdx, rdx; jnc 1f; nop; 1:"), 32);
    const TimedLoop loop(body.code(), 1);
    std::array<uint64_t, 1> state = {1};
    return measure_often(own_core, 7, [&] { return loop.cycles(kWords, state.data()); }).at(3);
  };
  return (cycles_with(
              MICROFLOW_CODE("mov rdx, [rsi]; imul rdx, r8; add rdx, rcx; mov [rsi], rdx")) -
          cycles_with(MICROFLOW_CODE("mov rdx, [rsi]; imul rdx, r8; xor edx, edx"))) /
         16;
}

}  // namespace

void measure_front_end(CoreParameters& core, OwnCore& own_core) {
  const ByteView idiom = MICROFLOW_CODE("xor r8d, r8d");
  const auto cycles_of = [&](uint32_t count) {
    return quiet_cycles(TimedLoop(idiom, count), 4 + 40000 / count, own_core);
  };
  const auto width_of = [](double cycles) {
    return static_cast<uint32_t>(std::clamp(std::lround(1 / cycles), 1L, 16L));
  };
  const double cached = cycles_of(58) * 58 / 60;
  const uint32_t more = width_of(cached) - std::min(width_of(cached), core.dispatch_width);
  core.dispatch_width = width_of(cached);
  core.fetch_width += more;
  core.commit_width = std::max(core.commit_width, core.dispatch_width);

  // This many overflow any operation cache, and just fit in the instruction cache.
  constexpr uint32_t kMostInstructions = 10000;
  constexpr uint32_t kInstructionsInLine = 16;
  const double decoded = cycles_of(kMostInstructions);
  core.decode_width =
      width_of(decoded) < core.dispatch_width ? width_of(decoded) : core.fetch_width;
  const uint32_t capacity =
      largest_under((cached + decoded) / 2, 1000, kMostInstructions, cycles_of);
  core.operation_cache.entries = capacity / kInstructionsInLine;

  const TimedLoop jumps(MICROFLOW_CODE("jmp 1f; .fill 30, 1, 0xcc; 1:"), 31);
  core.taken_cycles = quiet_cycles(jumps, 200, own_core) < 0.8 ? 0.5 : 1;
  // A call, a return, and the jump around the function.
  const TimedLoop calls(
      MICROFLOW_CODE("call 1f; jmp 2f; .fill 25, 1, 0xcc; 1: ret; .fill 31, 1, 0xcc; 2:"), 16);
  core.call_cycles = std::max(1.0, (quiet_cycles(calls, 200, own_core) - core.taken_cycles) / 2);
  // The model already takes this long from the next branch's dispatch to its result.
  constexpr double kCyclesToResolve = 2;
  core.mispredict_penalty = static_cast<Cycle>(
      std::clamp(std::lround(cycles_per_misprediction(own_core) - kCyclesToResolve), 1L, 100L));
}

void measure_capacities(CoreParameters& core, OwnCore& own_core) {
  // The chains take about this many entries of the window themselves.
  constexpr uint32_t kChains = 18;
  // Some cores keep two nops in one entry, so every other filler is a zero idiom.
  core.window = 2 * room_for(MICROFLOW_CODE("nop; xorps xmm3, xmm3"), own_core) + kChains;
  core.registers = room_for(MICROFLOW_CODE("lea rdx, [rcx+r8]"), own_core);
  core.load_queue = room_for(MICROFLOW_CODE("mov edx, [rsi]"), own_core);
  core.store_queue = room_for(MICROFLOW_CODE("mov [rsi+8], ecx"), own_core);
  core.scheduler = room_for(MICROFLOW_CODE("lea rdx, [rax+r8]"), own_core);
  if (core.vector_scheduler > 0)
    core.vector_scheduler = room_for(MICROFLOW_CODE("pshufd xmm3, xmm2, 0"), own_core);
  measure_first_tlb(core, own_core);
}

}  // namespace microflow
