#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "collect/call_store.h"
#include "collect/exit_stop.h"
#include "collect/governor.h"
#include "collect/histogram_reader.h"
#include "collect/record.h"
#include "collect/stop_signals.h"
#include "collect/tail_watcher.h"

namespace microflow {

// One recording, from attaching the probes to finishing the file.
class Session {
 public:
  enum class Ending : uint8_t { kTime, kTargetExited, kSignal };

  // Without a target, every process is recorded.
  Session(const RecordOptions& options, UprobeMethod method, std::shared_ptr<const Process> target,
          ObjectCache& objects, std::vector<FunctionPlan> plans, Tracer* tracer,
          Progress& progress);

  // Calls `on_live` once the probes are in. Until then, an earlier recording is not touched.
  void start(const std::function<void()>& on_live);
  Ending run(StopSignals& signals);
  // Removes the probes, and returns the file's size.
  uint64_t finish();

 private:
  bool follows_children() const {
    return options_.follows_children || !options_.target.command.empty();
  }
  void add_processes();
  void announce() const;
  void tick();
  std::string status_text() const;
  void watch_processes();
  void store_captured_calls();
  void keep_out_of_the_way();
  // Takes the probes out for as long as `action` runs.
  void without_probes(const std::function<void()>& action);
  void store_stretch(const Stretch& stretch);
  int64_t interval_length_ns() const;

  const RecordOptions& options_;
  Progress& progress_;
  ObjectCache& objects_;
  std::shared_ptr<const Process> target_;
  std::vector<FunctionPlan> plans_;
  const CpuSet allowed_cpus_ = allowed_cpus();

  RecordingWriter writer_;
  RowId run_;
  CallStore store_;
  BpfCollector collector_;
  ProcessTable processes_;
  Calibrator calibrator_;
  HistogramReader histograms_;
  ProbeSet probes_;
  std::optional<ExitStop> exit_stop_;
  std::atomic<int64_t> held_ns_ = 0;
  SpareTime spare_time_{options_.limits.budget.has_value()};
  Capture capture_;
  std::unique_ptr<TailWatcher> tails_;  // with --tail
  // Last, so that on any failure the target is freed first.
  Governor governor_;

  int64_t began_ns_ = 0;
  int64_t interval_began_ns_ = 0;
  int64_t watched_ns_ = 0;
  bool awaits_stretch_ = false;
  Usage usage_;
  CpuSet busy_cpus_;
};

}  // namespace microflow
