// The thread that turns samples into replayable calls. It does nothing else, not even write to the
// recording, because the sooner a call's pages are fetched, the less they have changed.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/cpu_set.h"
#include "base/worker.h"
#include "collect/holder.h"
#include "collect/probe_plan.h"
#include "collect/process_table.h"
#include "collect/shadow_runner.h"
#include "collect/spare_time.h"

namespace microflow {

struct CapturedCall {
  Sample sample;
  SpaceIdentity space;
  std::vector<UsedMapping> new_mappings;
  int64_t shadow_ns = 0;  // what it cost us
  size_t backlog = 0;     // samples that were waiting behind it
};

// For `--capture hold`.
struct HoldSettings {
  Tracer* tracer = nullptr;
  int64_t max_pause_ns = 0;
  double time_share = 0;  // that threads may spend held
  std::function<void(int64_t)> charge;
};

class Capture {
 public:
  Capture(const BpfCollector& collector, const ProcessTable& processes,
          const std::vector<FunctionPlan>& plans, HoldSettings hold, Widening widening,
          SpareTime& spare_time);

  void set_cpus(const CpuSet& cpus);
  // Empties the ring buffer, which could fill during a long shadow run. Not with holds.
  void read_ahead();
  std::vector<CapturedCall> take_calls();
  std::vector<mf_return_site> take_return_sites();
  // Why calls could not be held, if some could not.
  std::string hold_obstacle();

  // Asks it to finish what has been sampled. Keep taking calls until finished().
  void finish() { deadline_ns_ = monotonic_ns() + finish_limit_ns_; }
  bool finished() const { return finished_; }

 private:
  // In the order in which they are to be run.
  using Backlog = std::multimap<uint32_t, Sample>;

  struct Runner {
    ShadowRunner shadow;
    int64_t used_ns = 0;  // 0 while it rests
  };

  void serve(const std::stop_token& stop);
  void read(Backlog& backlog, int timeout_ms, const std::stop_token& stop);
  ShadowRunner* runner_for(uint32_t process);
  void hold(const std::vector<mf_ticket_event>& tickets, const std::stop_token& stop);
  CapturedCall capture(Sample sample, bool is_behind);
  void hand_over(CapturedCall captured, const std::stop_token& stop);

  const ProcessTable& processes_;
  const std::vector<FunctionPlan>& plans_;
  HoldSettings hold_;
  Widening widening_;
  int64_t finish_limit_ns_;
  SpareTime& spare_time_;
  std::mutex reading_;
  SampleReader reader_;
  std::map<uint32_t, Runner> runners_;
  std::optional<Holder> holder_;
  int64_t next_hold_ns_ = 0;

  std::mutex mutex_;
  std::condition_variable_any taken_;
  std::vector<CapturedCall> calls_;
  size_t queued_pages_ = 0;
  std::vector<mf_return_site> return_sites_;
  std::optional<CpuSet> new_cpus_;
  std::string hold_obstacle_;

  std::atomic<int64_t> deadline_ns_ = 0;
  std::atomic<bool> finished_ = false;
  Worker worker_;
};

}  // namespace microflow
