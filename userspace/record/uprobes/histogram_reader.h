#pragma once

#include <vector>

#include "base/cpu_set.h"
#include "collect/bpf_collector.h"
#include "collect/calibrator.h"
#include "collect/probe_plan.h"
#include "recording/model.h"

namespace microflow {

// Empties BPF's histograms and counters into one interval after another.
class HistogramReader {
 public:
  HistogramReader(const BpfCollector& collector, const std::vector<FunctionPlan>& plans)
      : collector_(collector),
        plans_(plans),
        counted_(plans.size()),
        completed_(collector.cpu_count()) {}

  // Where calls have completed since the last time.
  CpuSet take_active_cpus();
  uint64_t completed() const;

  // Empties one of the two sets, which BPF must have left. Without floors: see set_floors().
  void read_into(Interval& interval, uint32_t set);
  void set_floors(Interval& interval, const Calibrator& calibrator, int64_t since_ns) const;

 private:
  const BpfCollector& collector_;
  const std::vector<FunctionPlan>& plans_;
  std::vector<CallCounts> counted_;
  std::vector<uint64_t> completed_;
};

}  // namespace microflow
