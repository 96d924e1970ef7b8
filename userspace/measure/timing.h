// Times checked calls in a fresh runner.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "measure/conditioner.h"
#include "measure/counter_group.h"
#include "sandbox/call_memory.h"

namespace microflow {

enum class Purpose : uint8_t {
  kTime,
  kSample,      // note where a timer finds the call; the times mean nothing
  kCount,       // read the counters around the call
  kCountEmpty,  // read the counters around an empty function, in place of the call
};

// One timing to be made: restore and run `warm_ups` times; then restore, condition and time.
struct TimingRequest {
  const CheckedCall* call = nullptr;
  uint32_t warm_ups = 0;
  uint32_t extra_calls = 0;  // back to back, in the same timing
  Preparation preparation;
  Purpose purpose = Purpose::kTime;
  // Measure the core's width around it, to tell whether the core was shared.
  bool is_gauged = false;
};

// How many warm-up runs train the predictors. A long call needs fewer, since it trains them as it
// goes.
uint32_t warm_ups_for(uint64_t instruction_count);

// Makes some requests clear the branch histories too, so that the predictors do not remember a cold
// call from the previous pass. That is too slow for every request of a long pass, whose calls
// displace each other's histories anyway.
void deepen_some_scrubs(std::span<TimingRequest> pass);

// Whether the last-level cache is swept before that pass, after its early flushes.
bool sweeps_before(std::span<const TimingRequest> pass);

struct Timing {
  double ticks = 0;  // including the timer's own cost
  // An interrupt or a fault came during it, and during each retry.
  bool is_disturbed = false;
  bool has_traps = false;  // it holds the cost of signals, for system calls that had no shortcut
  std::optional<Verdict> failure;
  std::vector<double> counts;  // empty unless counters were read, and running
  // For OwnCore: the lower of the widths before and after a gauged request.
  double width = 0;
};

class TimingSession {
 public:
  static constexpr int kMostRetries = 3;

  // `counters` are read around each request whose purpose is to count.
  explicit TimingSession(Workload workload, const CounterGroup* counters = nullptr);

  std::vector<Timing> run(std::span<const TimingRequest> requests);

  // The instructions that requests with Purpose::kSample have been found at.
  std::vector<Address> take_samples() { return std::exchange(samples_, {}); }
  // Timings, taken between the others, of an empty function and of kCycleChainLength cycles.
  const std::vector<double>& timer_ticks() const { return timer_ticks_; }
  const std::vector<double>& chain_ticks() const { return chain_ticks_; }
  // Readings of the core's width for OwnCore, taken between some of the requests.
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
  void flush_early(std::span<const TimingRequest> requests);
  Pending queue(const TimingRequest& request);
  bool has_room_for(const TimingRequest& request);
  void run_batch(std::span<const TimingRequest* const> requests, std::vector<Timing>& timings);
  std::vector<Timing> run_once(std::span<const TimingRequest* const> requests);
  Timing collect(const TimingRequest& request, const Pending& pending);
  void time_tool(uint64_t entry, size_t count, std::vector<double>& ticks);

  Workload workload_;
  const CounterGroup* counters_;
  std::optional<CallMemory> memory_;
  std::map<const CheckedCall*, Verdict> stopped_;
  // Requests whose lines were flushed early, and whose calls have not run since.
  std::set<const TimingRequest*> flushed_;
  std::vector<double> timer_ticks_;
  std::vector<double> chain_ticks_;
  std::vector<double> widths_;
  std::vector<Address> samples_;
  uint64_t requests_queued_ = 0;
};

}  // namespace microflow
