#include "explain/analysis/occupancy.h"

#include <algorithm>

namespace microflow {
namespace {

// In the order of Occupancy::kNames.
enum class Structure : uint8_t {
  kWindow,
  kScheduler,
  kLoadQueue,
  kStoreQueue,
  kMissBuffers,
  kWrongPath
};

}  // namespace

std::vector<Occupancy> occupancy_of(const DecodedCall& call, const Timeline& timeline,
                                    const CoreParameters& core, size_t most_samples) {
  const uint64_t cycles = timeline.cycles();
  const uint64_t length = cycles / most_samples + 1;
  std::vector<Occupancy> samples((cycles + length - 1) / length);
  for (size_t index = 0; index < samples.size(); ++index) samples[index].cycle = index * length;
  const auto hold = [&](Structure structure, uint64_t from, uint64_t to, double entries) {
    for (uint64_t index = from / length; from < std::min(to, cycles); from = ++index * length) {
      const uint64_t end = std::min((index + 1) * length, cycles);
      samples[index].entries.at(static_cast<size_t>(structure)) +=
          entries * static_cast<double>(std::min(to, end) - from) /
          static_cast<double>(end - index * length);
    }
  };
  for (StepIndex step = 0; step < timeline.steps.size(); ++step) {
    const TimedStep& timed = timeline.steps[step];
    const InstructionCost& cost = call.at(step).cost;
    const Cycle dispatched = timed[Stage::kDispatch].cycle;
    const Cycle committed = timed[Stage::kCommit].cycle;
    hold(Structure::kWindow, dispatched, committed, cost.slots);
    if (cost.needs_scheduler())
      hold(Structure::kScheduler, dispatched, timed[last_start_of(cost)].cycle, 1);
    if (cost.loads) hold(Structure::kLoadQueue, dispatched, committed, 1);
    if (cost.stores) hold(Structure::kStoreQueue, dispatched, committed, 1);
    if (timed.events.data_level != Level::kL1 && !timed.events.was_prefetched)
      hold(Structure::kMissBuffers, timed[Stage::kTranslate].cycle, timed[Stage::kLoad].cycle, 1);
  }
  for (const WrongPathUse& use : timeline.wrong_paths) {
    const Cycle filled = std::min(use.began + use.instructions / core.dispatch_width, use.resolved);
    hold(Structure::kWrongPath, use.began, filled, use.instructions / 2.0);
    hold(Structure::kWrongPath, filled, use.resolved, use.instructions);
  }
  return samples;
}

Occupancy capacity_of(const CoreParameters& core) {
  return {0,
          {1.0 * core.window, 1.0 * core.scheduler + core.vector_scheduler, 1.0 * core.load_queue,
           1.0 * core.store_queue, 1.0 * core.miss_buffers, 1.0 * core.window}};
}

}  // namespace microflow
