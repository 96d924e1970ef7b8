// judge-model QUESTION RECORDING FUNCTION STATE CALLS [ID...]: answers a question about the core
// model on a function's first calls, or the first of those named.
//   samplers  for two numbers of samples: each sampler's error on the first call, in percent
//   speed     the first call's instructions, whether that is all, and the CPU seconds it took
//   bytes     each call's instructions, as llvm-mc reads them, after a line "# call"
//   path      the largest shares of the first call's critical path
#include <fmt/format.h>
#include <sched.h>

#include <cstdlib>

#include "../unit/explain/samplers.h"
#include "base/clock.h"
#include "base/error.h"
#include "explain/analysis/critical_path.h"
#include "explain/core/core_model.h"
#include "explain/parameters/measured_core.h"
#include "os/cpu_set.h"
#include "states.h"

namespace microflow {
namespace {

void print_samplers(const DecodedCall& call, const Timeline& timeline) {
  std::mt19937_64 random(1);
  for (const uint64_t samples : {10'000, 250'000}) {
    fmt::print("{}", samples);
    for (const double error : sampling_errors(call, timeline, {1000, samples}, random))
      fmt::print(" {:.2f}", 100 * error);
    fmt::print("\n");
  }
}

// Prints the CPU time from a trace to its attribution and critical path, including LLVM's start-up.
void print_speed(const RecordedCalls& calls, const CoreParameters& core) {
  const int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  const DecodedCall& call = calls.decoded.front();
  const Timeline timeline = simulate(call, MachineState(core).run(call), core);
  if (attribute(call, timeline).total.cycles() != timeline.cycles() ||
      critical_path(call, timeline).shares.empty())
    fail("the cycles do not add up");
  fmt::print(
      "{} {} {:.4f}\n", call.steps.size(), call.is_whole ? "whole" : "cut",
      static_cast<double>(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began + calls.decoding_ns) / kSecond);
}

void print_bytes(const RecordedCalls& calls) {
  for (const DecodedCall& call : calls.decoded) {
    fmt::print("# call\n");
    for (const InstructionIndex index : call.steps)
      fmt::print("{:#x}\n", fmt::join(call.instructions[index].bytes, " "));
  }
}

void print_path(const DecodedCall& call, const Timeline& timeline, const CoreParameters& core) {
  fmt::print(
      "{}: loads {}, page walk {}, misprediction {}, miss buffers {}, line {:.1f}; {} cycles\n",
      core.cpu, fmt::join(core.load_latency, " "), core.page_walk_latency, core.mispredict_penalty,
      core.miss_buffers, core.cycles_per_line.back(), timeline.cycles());
  std::vector<PathShare> shares = critical_path(call, timeline).shares;
  shares.resize(std::min<size_t>(shares.size(), 12));
  for (const PathShare& share : shares) {
    const DecodedInstruction& culprit = call.instructions[share.instruction];
    fmt::print("{:8} in {:6} {:18} {}\n", share.cycles, share.edges, name_of(share.wait),
               disassemble(culprit.bytes, culprit.instruction.address));
  }
}

void answer(const std::string& question, const RecordedCalls& calls, const std::string& state,
            const MeasuredCore& measured) {
  const auto& [core, calibration, was_shared] = measured;
  if (question == "bytes") return print_bytes(calls);
  if (question == "speed") return print_speed(calls, core);
  const std::vector<TimingRequest> requests = requests_in(state, calls, calibration.recipes);
  const DecodedCall& call = calls.decoded.front();
  const Timeline timeline = simulate(call, modelled_outcomes(calls, requests, core).front(), core);
  if (question == "samplers") return print_samplers(call, timeline);
  if (question == "path") return print_path(call, timeline, core);
  fail("there is no question '{}'", question);
}

}  // namespace
}  // namespace microflow

int main(int argc, char** argv) try {
  using namespace microflow;
  if (argc < 6) fail("usage: judge-model QUESTION RECORDING FUNCTION STATE CALLS [ID...]");
  std::set<RowId> ids;
  for (int index = 6; index < argc; ++index) ids.insert(std::strtol(argv[index], nullptr, 10));
  const ScopedPin pin(::sched_getcpu());
  OwnCore own_core;
  const MeasuredCore core = measure_core(own_core, 5 * kSecond);
  const RecordedCalls calls(argv[2], argv[3], std::strtoul(argv[5], nullptr, 10), ids,
                            core.parameters);
  answer(argv[1], calls, argv[4], core);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
