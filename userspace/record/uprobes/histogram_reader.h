#pragma once

#include <vector>

#include "model/model.h"
#include "os/cpu_set.h"
#include "record/plan/probe_plan.h"
#include "record/uprobes/bpf_collector.h"
#include "record/uprobes/calibrator.h"

namespace microflow {

// Moves BPF's histograms and counters into the recording's intervals. Only the session's thread may
// use it.
class HistogramReader {
 public:
  HistogramReader(const BpfCollector& collector, const std::vector<FunctionPlan>& plans)
      : collector_(collector),
        plans_(plans),
        counted_(plans.size()),
        completed_(collector.cpu_count()) {}

  // The CPUs on which calls have completed since this was last called.
  CpuSet take_active_cpus();
  uint64_t completed() const;

  // Empties one of the two sets of histograms, which BPF must no longer be filling. Follow with
  // set_floors().
  void read_into(Interval& interval, uint32_t set);
  void set_floors(Interval& interval, const Calibrator& calibrator, int64_t since_ns) const;

 private:
  // Returns how many calls it had.
  uint64_t read_row(std::vector<CpuHistogram>& into, uint32_t set, size_t row, RowId function);

  const BpfCollector& collector_;
  const std::vector<FunctionPlan>& plans_;
  std::vector<CallCounts> counted_;
  std::vector<uint64_t> completed_;
};

}  // namespace microflow
