// The thread that turns samples into replayable calls. It does nothing else, not even write to the
// recording, because the sooner a call's pages are fetched, the less they have changed.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/cpu_set.h"
#include "base/worker.h"
#include "collect/live_memory.h"
#include "collect/probe_set.h"
#include "collect/sample_reader.h"
#include "replay/sandbox.h"

namespace microflow {

struct SpaceIdentity {
  uint64_t number = 0;
  pid_t pid = 0;
  std::string executable;
};

struct CapturedCall {
  Sample sample;
  SpaceIdentity space;
  std::vector<UsedMapping> new_mappings;
  int64_t shadow_ns = 0;  // what it cost us
};

// Shadow runs for one process, through all the programs it runs.
class ShadowRunner {
 public:
  explicit ShadowRunner(std::shared_ptr<const Process> process);

  // Gives the call its verdict and its pages.
  void run(const Function& function, CapturedCall& captured);
  const SpaceIdentity& space() const { return space_; }

 private:
  void start_new_space();

  std::shared_ptr<const Process> process_;
  SpaceIdentity space_;
  int64_t program_began_ns_ = 0;
  std::unique_ptr<LiveMemory> memory_;
  std::unique_ptr<Sandbox> sandbox_;
};

class Capture {
 public:
  Capture(const BpfCollector& collector, const ProcessTable& processes,
          const std::vector<FunctionPlan>& plans, CaptureMode mode);

  void set_cpus(const CpuSet& cpus);
  std::vector<CapturedCall> take_calls();
  std::vector<mf_return_site> take_return_sites();

  // Asks it to finish what has been sampled. Keep taking calls until finished().
  void finish() { deadline_ns_ = monotonic_ns() + kSecond; }
  bool finished() const { return finished_; }

 private:
  void serve(const std::stop_token& stop);
  CapturedCall capture(Sample sample, bool is_behind);
  void hand_over(CapturedCall captured, const std::stop_token& stop);

  const ProcessTable& processes_;
  const std::vector<FunctionPlan>& plans_;
  CaptureMode mode_;
  SampleReader reader_;
  std::map<uint32_t, ShadowRunner> runners_;

  std::mutex mutex_;
  std::condition_variable_any taken_;
  std::vector<CapturedCall> calls_;
  size_t queued_pages_ = 0;
  std::vector<mf_return_site> return_sites_;
  std::optional<CpuSet> new_cpus_;

  std::atomic<int64_t> deadline_ns_ = 0;
  std::atomic<bool> finished_ = false;
  Worker worker_;
};

}  // namespace microflow
