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
#include "base/worker.h"
#include "os/cpu_set.h"
#include "os/spare_time.h"
#include "record/backend/process_table.h"
#include "record/capture/holder.h"
#include "record/capture/mode_chooser.h"
#include "record/capture/shadow_runner.h"
#include "record/capture/slow_call_predictor.h"
#include "record/plan/probe_plan.h"

namespace microflow {

struct CapturedCall {
  Sample sample;
  SpaceIdentity space;
  std::vector<UsedMapping> new_mappings;
  int64_t shadow_ns = 0;      // the time that the capture thread spent on it
  int64_t cpu_ns = 0;         // the CPU time of that thread and of the runners
  size_t backlog = 0;         // samples that were waiting behind it
  bool is_discarded = false;  // only its mappings are to be stored
};

// For `--capture hold` and `auto`.
struct HoldSettings {
  Tracer* tracer = nullptr;
  int64_t max_pause_ns = 0;
  double time_share = 0;  // the share of the time that threads may spend held
  std::function<void(int64_t)> charge;
  bool has_budget = false;
  bool watches_tails = false;
};

// Its public methods are for the session's thread.
class Capture {
 public:
  Capture(SampleSource& samples, const ProcessTable& processes,
          const std::vector<FunctionPlan>& plans, HoldSettings hold, Widening widening,
          SpareTime& spare_time);

  void set_cpus(const CpuSet& cpus);
  // Empties the ring buffer, which could fill during a long shadow run.
  void read_ahead();
  std::vector<CapturedCall> take_calls();
  // The CPU time that runners have used in all.
  int64_t runner_cpu_ns() const { return runner_cpu_ns_; }
  // Why calls could not be held, if some could not.
  std::string hold_obstacle();
  // The functions that are no longer sampled, because live capture is of no use for them.
  std::set<size_t> given_up_functions();

  // Asks the capture thread to finish what has been sampled. Keep taking calls until finished().
  void finish() { deadline_ns_ = monotonic_ns() + finish_limit_ns_; }
  bool finished() const { return finished_; }

 private:
  // Samples that are waiting for a shadow run, in the order in which they will get it.
  using Backlog = std::multimap<uint32_t, Sample>;

  struct Runner {
    ShadowRunner shadow;
    int64_t used_ns = 0;  // when it was last used; 0 while its processes are shut down
  };

  struct FunctionState {
    ModeChooser chooser;
    bool is_held = false;
    bool is_given_up = false;
    SlowCallPredictor predictor;
    std::optional<HoldTicket> last_ticket;
    std::optional<HoldTicket> slow_ticket;  // for the thread that made the last slow call
    std::array<int, 2> holds{};  // of sampled calls, and of those that resemble slow ones
    std::string limit;           // that its last call was past, if it was
  };

  void serve(const std::stop_token& stop);
  void read(Backlog& backlog, int timeout_ms, const std::stop_token& stop);
  ShadowRunner* runner_for(uint32_t process);
  bool has_hold_credit();
  // With nothing else to do: gets ready for the next hold, or waits for a slow call to hold.
  void use_idle_time(const std::stop_token& stop);
  void hold(const HoldTicket& ticket, const std::stop_token& stop);
  // Learns from a sample that has just arrived. False if it is not worth a shadow run.
  bool admit(Sample& sample);
  // Learns from its shadow run. False if it is not to be kept.
  bool review(const Sample& sample);
  CapturedCall capture(Sample sample, bool is_behind);
  void hand_over(CapturedCall captured, const std::stop_token& stop);

  const ProcessTable& processes_;
  const std::vector<FunctionPlan>& plans_;
  HoldSettings hold_;
  Widening widening_;
  int64_t finish_limit_ns_;
  SpareTime& spare_time_;
  std::mutex reading_;
  SampleSource& samples_;
  std::map<uint32_t, Runner> runners_;
  std::optional<Holder> holder_;
  std::vector<FunctionState> functions_;
  // How much longer threads may be held. It grows with time.
  double hold_credit_ns_ = 1;
  int64_t credited_ns_ = 0;
  size_t last_held_function_ = 0;
  int64_t next_slow_hold_ns_ = 0;
  int64_t thread_cpu_ns_ = 0;  // up to the end of the last call

  std::mutex mutex_;
  std::condition_variable_any taken_;
  std::vector<CapturedCall> calls_;
  size_t queued_pages_ = 0;
  std::optional<CpuSet> new_cpus_;
  std::string hold_obstacle_;
  std::set<size_t> given_up_;

  std::atomic<int64_t> deadline_ns_ = 0;
  std::atomic<int64_t> runner_cpu_ns_ = 0;
  std::atomic<bool> finished_ = false;
  Worker worker_;
};

}  // namespace microflow
