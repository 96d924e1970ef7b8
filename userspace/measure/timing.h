// Times checked calls in a fresh runner.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "replay/call_memory.h"
#include "replay/conditioner.h"

namespace microflow {

enum class Purpose : uint8_t {
  kTime,
  kCount,       // read the counters around the call
  kCountEmpty,  // and around an empty function in its place
};

// One timing to be made: restore and run `warm_ups` times; then restore, condition and time.
struct Shot {
  const CheckedCall* call = nullptr;
  uint32_t warm_ups = 0;
  uint32_t extra_calls = 0;  // back to back, in the same timing
  Preparation preparation;
  Purpose purpose = Purpose::kTime;
  bool is_gauged = false;  // its timing says whether it had the core to itself
};

// Enough to train the predictors, which a long call does as it goes.
uint32_t warm_ups_for(uint64_t instruction_count);

// Keeps the predictors from knowing a cold call from the pass before. That is too slow to do for
// every shot of a long pass, whose calls crowd each other out anyway.
void deepen_some_scrubs(std::span<Shot> pass);

struct Timing {
  double ticks = 0;  // including the timer's own cost
  // An interrupt or a fault came during it, and during each retry.
  bool is_disturbed = false;
  std::optional<Verdict> failure;
  std::vector<double> counts;  // empty unless counters were read, and running
  double width = 0;            // for OwnCore: the less of those before and after a gauged shot
};

class TimingSession {
 public:
  static constexpr int kMostRetries = 3;

  explicit TimingSession(Workload workload);

  std::vector<Timing> run(std::span<const Shot> shots);

  // Timings, taken between the others, of an empty function and of kCycleChainLength cycles.
  const std::vector<double>& timer_ticks() const { return timer_ticks_; }
  const std::vector<double>& chain_ticks() const { return chain_ticks_; }
  // For OwnCore, from between some of the shots.
  const std::vector<double>& widths() const { return widths_; }

 private:
  struct Pending {
    RunnerProcess::Slot call;
    std::vector<RunnerProcess::Slot> outputs;
    RunnerProcess::Slot counts_before;
    RunnerProcess::Slot counts_after;
    std::optional<RunnerProcess::Slot> width_before;
    std::optional<RunnerProcess::Slot> width_after;
    uint32_t last_step = 0;
  };

  void start_runner();
  void flush_early(std::span<const Shot> shots);
  Pending queue(const Shot& shot);
  bool has_room_for(const Shot& shot);
  void run_batch(std::span<const Shot* const> shots, std::vector<Timing>& timings);
  std::vector<Timing> run_once(std::span<const Shot* const> shots);
  Timing collect(const Shot& shot, const Pending& pending);
  void time_tool(uint64_t entry, size_t count, std::vector<double>& ticks);

  Workload workload_;
  std::optional<CallMemory> memory_;
  std::map<const CheckedCall*, Verdict> stopped_;
  std::set<const Shot*> flushed_;  // early, and their calls have not run since
  std::vector<double> timer_ticks_;
  std::vector<double> chain_ticks_;
  std::vector<double> widths_;
  uint64_t shots_queued_ = 0;
};

}  // namespace microflow
