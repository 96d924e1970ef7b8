// Samples where production's time falls inside the recorded functions. Latencies cannot tell cold
// data from cold code, but the instructions at which a timer finds the thread can.
//
// A sample's interrupt lengthens any call that it lands in. So while the probes are in, and calls
// are being timed, samples come no more often than the kernel's own tick. With --tail they hardly
// come at all, or they would make slow calls of their own.
//
// A CPU with a load-latency event also samples slow loads, which tells exactly which data is cold.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "model/profile.h"
#include "os/cpu_sampler.h"
#include "record/backend/process_table.h"
#include "record/plan/options.h"
#include "record/profile/function_sites.h"

namespace microflow {

class Profiler {
 public:
  // Fails, with the reason, if timers cannot be used.
  Profiler(const RecordOptions& options, const std::vector<FunctionPlan>& plans,
           const ProcessTable& processes, ObjectCache& objects);

  // The first four methods are for the session's thread.

  // Samples these CPUs, on which calls have just run, and stops on those that have been quiet.
  void follow(const CpuSet& active);
  // Reads the samples. Call it every few milliseconds.
  void drain();
  // Reads the last samples, and stops the timers until follow() is called again.
  void stop();
  // What has been sampled since the last call, by the function's index.
  std::map<size_t, Profile> take_profiles() { return std::exchange(profiles_, {}); }

  void set_probed(bool is_probed);
  // What the samples have cost one CPU since the last call.
  int64_t take_cost_ns();

 private:
  struct SampledCpu {
    CpuSampler sampler;
    std::optional<CpuSampler> slow_loads;  // only while the probes are out
    int64_t active_ns = 0;
  };

  void drop_cpus_idle_since(int64_t time_ns);
  void add(const StackSample& sample, bool is_slow_load);
  bool was_probed(int64_t time_ns);
  // These two need the mutex.
  int64_t period_ns() const { return is_probed_ ? probed_period_ns_ : unprobed_period_ns_; }
  void add_cost();

  const ProcessTable& processes_;
  StackUnwinder unwinder_;
  FunctionSites functions_;
  const double sample_ns_ = measure_sample_cost_ns();
  int64_t unprobed_period_ns_;
  int64_t probed_period_ns_;
  std::map<size_t, Profile> profiles_;

  // Only the session's thread changes the list of CPUs, so it may read it without the mutex.
  std::mutex mutex_;
  std::map<int, SampledCpu> cpus_;
  bool is_probed_ = false;
  std::deque<std::pair<int64_t, bool>> switches_;  // the latest times at which that has changed
  int64_t counted_ns_ = monotonic_ns();
  double cost_ns_ = 0;
};

}  // namespace microflow
