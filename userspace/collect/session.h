#pragma once

#include <memory>
#include <vector>

#include "collect/calibrator.h"
#include "collect/call_store.h"
#include "collect/capture.h"
#include "collect/histogram_reader.h"
#include "collect/record.h"
#include "collect/stop_signals.h"

namespace microflow {

// One recording, from attaching the probes to finishing the file.
class Session {
 public:
  enum class Ending : uint8_t { kTime, kTargetExited, kSignal };

  // Returns with the probes live. Until then, an earlier recording is not touched.
  Session(const RecordOptions& options, UprobeMethod method, std::shared_ptr<const Process> target,
          ObjectCache& objects, std::vector<FunctionPlan> plans, Progress& progress);

  Ending run(StopSignals& signals);
  // Removes the probes, and returns the file's size.
  uint64_t finish();

 private:
  void announce() const;
  void tick();
  void store_captured_calls();
  void keep_out_of_the_way();
  void close_interval(bool is_last);
  int64_t interval_length_ns() const;
  int64_t take_overhead_ns();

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
  Capture capture_;
  // Last, so that on any failure the target is freed first.
  ProbeSet probes_;

  int64_t began_ns_ = 0;
  int64_t interval_began_ns_ = 0;
  int64_t ended_ns_ = 0;
  CpuSet busy_cpus_;
};

}  // namespace microflow
