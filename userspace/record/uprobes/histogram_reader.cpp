#include "record/uprobes/histogram_reader.h"

#include <algorithm>

#include "base/clock.h"
#include "model/tail.h"
#include "record/patch/stub_memory.h"

namespace microflow {

CpuSet HistogramReader::take_active_cpus() {
  CpuSet active;
  for (size_t cpu = 0; cpu < completed_.size(); ++cpu) {
    const uint64_t now = shared(collector_.cpus()[cpu].completed);
    if (std::exchange(completed_[cpu], now) != now) active.insert(static_cast<int>(cpu));
  }
  return active;
}

uint64_t HistogramReader::completed() const {
  uint64_t total = 0;
  for (mf_cpu& cpu : collector_.cpus()) total += shared(cpu.completed);
  return total;
}

uint64_t HistogramReader::read_row(std::vector<CpuHistogram>& into, uint32_t set, size_t row,
                                   RowId function) {
  uint64_t calls = 0;
  for (size_t cpu = 0; cpu < collector_.cpu_count(); ++cpu) {
    mf_histogram& source = collector_.histogram(set, row, cpu);
    CpuHistogram drained = drain_histogram(source);
    drained.function = function;
    drained.cpu = static_cast<int>(cpu);
    calls += drained.raw.count();
    if (drained.raw.count() > 0) into.push_back(std::move(drained));
  }
  return calls;
}

void HistogramReader::read_into(Interval& interval, uint32_t set) {
  sleep_ns(50 * kMicrosecond);  // lets BPF programs that had already chosen this set finish
  for (size_t index = 0; index < plans_.size(); ++index) {
    const RowId id = plans_[index].function.id;
    CallCounts added;
    // BPF sees only some calls of a patched function. The stubs count them all.
    const bool is_patched = plans_[index].is_patched();
    if (!is_patched) added.completed = read_row(interval.histograms, set, index, id);
    if (collector_.histogram_rows() > plans_.size()) {
      read_row(interval.user_histograms, set, plans_.size() + index, id);
      read_row(interval.kernel_histograms, set, 2 * plans_.size() + index, id);
    }
    static constexpr std::array<Cause, MF_DISTURBANCES> kCauses = {
        Cause::kBlocked, Cause::kPreempted, Cause::kPageFault, Cause::kInterrupt};
    for (size_t cause = 0; cause < kCauses.size(); ++cause) {
      CpuHistogram drained = drain_histogram(collector_.disturbed_histogram(set, index, cause));
      drained.function = id;
      if (drained.raw.count() > 0)
        interval.disturbed_histograms[name_of(kCauses.at(cause))].push_back(std::move(drained));
    }
    const auto since_last = [](__u64& counter, uint64_t& counted) {
      const uint64_t now = shared(counter);
      return now - std::exchange(counted, now);
    };
    mf_function& function = collector_.function(index);
    added.abandoned = since_last(function.abandoned, counted_[index].abandoned);
    added.unpaired = since_last(function.unpaired, counted_[index].unpaired);
    added.lost = since_last(function.lost, counted_[index].lost);
    added.outlasted = since_last(function.outlasted, counted_[index].outlasted);
    added.entries = since_last(function.entries, counted_[index].entries);
    if (is_patched) added = {.lost = added.lost};
    if (added != CallCounts{}) interval.counts[id] += added;
  }
}

void HistogramReader::set_floors(Interval& interval, const Calibrator& calibrator,
                                 int64_t since_ns) const {
  const auto set_floor = [&](CpuHistogram& histogram) {
    const auto plan = std::ranges::find(plans_, histogram.function,
                                        [](const FunctionPlan& each) { return each.function.id; });
    histogram.floor = calibrator.floor(histogram.cpu, plan->floor_kind(), since_ns);
  };
  std::ranges::for_each(interval.histograms, set_floor);
  std::ranges::for_each(interval.user_histograms, set_floor);
}

}  // namespace microflow
