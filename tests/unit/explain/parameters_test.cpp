#include "../property.h"
#include "explain/parameters/measured_core.h"
#include "explain/parameters/measurements.h"
#include "modelled_call.h"

namespace microflow {
namespace {

CoreParameters measured_example() {
  CoreParameters core = test_core();
  core.window = 300;
  core.taken_cycles = 0.5;
  core.operations = {{x86::kMultiply, 5, 0.5}};
  return core;
}

double cycles_each(const Bytes& code, const CoreParameters& core) {
  constexpr int kRounds = 400;
  MadeUpTrace made;
  for (int round = 0; round < kRounds; ++round) made.run(made.add_block({code}));
  const DecodedCall call = CallDecoder(core).decode(made.trace);
  MachineState state(core);
  state.run(call);
  return 1.0 * count_cycles(call, state.run(call), core) / kRounds;
}

TEST(MeasuredOperations, ReplaceTheTableForTheirWholeFamily) {
  EXPECT_NEAR(cycles_each(x86::kMultiply, measured_example()), 5, 0.05);
  EXPECT_NEAR(cycles_each(x86::kMultiplyApart, test_core()), 1, 0.05);
  EXPECT_NEAR(cycles_each(x86::kMultiplyApart, measured_example()), 0.5, 0.05);
  EXPECT_NEAR(cycles_each(x86::kAdd, measured_example()), 1, 0.05);
}

TEST(MeasuredMemory, TakesItsLatenciesFromTheCalibration) {
  const Calibration calibration{.load_ns = {1, 3, 2, 100}, .cold_tlb_ns = 20, .ns_per_cycle = 0.25};
  OwnCore own_core;
  CoreParameters core = core_named("znver3");
  measure_memory(core, calibration, own_core);
  // A level is never quicker than the one before it.
  EXPECT_EQ(core.load_latency, (ByLevel<Cycle>{4, 12, 12, 400}));
  EXPECT_EQ(core.page_walk_latency, 80U);
}

TEST(CoreCache, GivesBackWhatWasStored) {
  const std::string text = core_cache_text(measured_example());
  const CoreParameters read = read_core_cache(text, test_core()).value();
  EXPECT_EQ(read.window, 300U);
  EXPECT_EQ(core_cache_text(read), text);
}

TEST(CoreCache, IsIgnoredOrStillUsableWhenDamaged) {
  const std::string text = core_cache_text(measured_example());
  EXPECT_FALSE(read_core_cache(text.substr(0, text.size() / 2), test_core()));
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string damaged = text;
    damaged[random() % damaged.size()] = "0-9e. \""[random() % 7];
    if (const auto core = read_core_cache(damaged, test_core())) {
      EXPECT_GT(cycles_each(x86::kAdd, *core), 0.9) << damaged;
    }
  }
}

}  // namespace
}  // namespace microflow
