// The recorder's main loop, which connects the probe back end, the governor, the capture thread and
// the sink.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "os/idle_meter.h"
#include "os/stop_signals.h"
#include "record/budget/cpu_allowance.h"
#include "record/budget/governor.h"
#include "record/capture/call_store.h"
#include "record/profile/profiler.h"
#include "record/session_notes.h"
#include "record/tail/tail_watcher.h"
#include "record/uprobes/uprobe_backend.h"

namespace microflow {

// One recording, from attaching the probes to finishing the file. Only the thread that made it,
// called the session's thread, may use it. Three others do most of the work: the governor's keeps
// the target safe, the capture thread copies calls' memory, and the sink's writes the file.
class Session {
 public:
  enum class Ending : uint8_t { kTime, kTargetExited, kSignal };

  // Without a target, every process is recorded.
  Session(const RecordOptions& options, UprobeMethod method, std::shared_ptr<const Process> target,
          ObjectCache& objects, std::vector<FunctionPlan> plans, PatchSet& patches, Tracer* tracer,
          Progress& progress);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Calls `on_live` once the probes are in. Until then, an earlier recording is not touched.
  void start(const std::function<void()>& on_live);
  // `goes_on` is asked every few milliseconds. If it returns false, the time is up.
  Ending run(StopSignals& signals, const std::function<bool()>& goes_on);
  // Records further processes of the same program, unless it does already.
  void add_processes(const std::vector<pid_t>& pids);
  // Removes the probes, and returns the file's size. It waits for as long as a reader has the file
  // locked, unless the `signals` that run() was given say to stop.
  uint64_t finish();

 private:
  void announce();
  void suspend();
  void tick();
  std::string status_text() const;
  void watch_processes();
  void tell_of_tracer(const ProbeHazard& hazard);
  void tend_patches();
  void start_profile();
  void tend_profile(const CpuSet& active);
  void give_up_profile(const Error& error);
  int64_t take_other_cost_ns();
  void tell_of_missing_calls();
  void store_captured_calls();
  void keep_out_of_the_way();
  int64_t cpu_used_ns() const;
  void steer();
  // Stops the governor, and stores what it has counted.
  void pause();
  // Starts the governor again, unless another program is tracing a recorded process.
  void resume_if_safe();
  void store_pause(int64_t until_ns);
  void store_interval(const Interval& interval);
  void tell_of_slow_reader();
  // Waits a moment for a reader that has the file locked, once the probes are out. Returns false if
  // a signal says to wait no longer.
  bool wait_for_reader(int64_t since_ns);
  void store_stretch(const Stretch& stretch);
  int64_t interval_length_ns() const;

  const RecordOptions& options_;
  Progress& progress_;
  std::shared_ptr<const Process> target_;
  ObjectCache& objects_;
  std::vector<FunctionPlan> plans_;
  const CpuSet allowed_cpus_ = allowed_cpus();

  SpareTime spare_time_{options_.limits.budget.has_value()};
  Sink sink_;
  SessionNotes notes_{options_, plans_, sink_, progress_};
  RowId run_;
  UprobeBackend backend_;
  CallStore store_;
  std::atomic<int64_t> held_ns_ = 0;
  Capture capture_;
  std::optional<TailWatcher> tails_;  // with --tail
  std::optional<Profiler> profiler_;
  bool is_profiling_ = false;
  Governor governor_;

  int64_t began_ns_ = 0;
  int64_t interval_began_ns_ = 0;
  int64_t watched_ns_ = 0;
  bool awaits_stretch_ = false;
  bool is_paused_ = false;
  pid_t last_tracer_ = 0;
  bool has_told_of_reader_ = false;
  StopSignals* signals_ = nullptr;
  std::set<size_t> sampled_functions_;
  Usage usage_;
  CpuSet busy_cpus_;
  CpuSet free_cpus_;  // those where the target's calls have not run lately
  CpuAllowance allowance_{options_.limits.budget, !options_.limits.budget ||
                                                      options_.capture == CaptureMode::kNone ||
                                                      has_idle_cpu(allowed_cpus_)};
  IdleMeter idle_meter_;
  int64_t steered_ns_ = monotonic_ns();
  int64_t cpu_spent_ns_ = cpu_used_ns();
};

}  // namespace microflow
