#include "collect/histogram_reader.h"

#include <algorithm>

#include "base/clock.h"

namespace microflow {
namespace {

CpuHistogram drain(mf_histogram& source) {
  CpuHistogram drained;
  Histogram& raw = drained.raw;
  shared(source.count) = 0;
  for (uint32_t bucket = 0; bucket < MF_BUCKETS; ++bucket) {
    const auto count = shared(source.buckets[bucket]);
    if (count.load(std::memory_order_relaxed) != 0) raw.add_to_bucket(bucket, count.exchange(0));
  }
  uint64_t min = ~shared(source.inverted_min).exchange(0);
  uint64_t max = shared(source.max).exchange(0);
  drained.nested_cost_ns = shared(source.nested_cost_ns).exchange(0);
  if (raw.count() == 0) return drained;
  // A BPF program that was preempted halfway leaves extremes and buckets at odds.
  const uint32_t first = raw.buckets().begin()->first;
  const uint32_t last = raw.buckets().rbegin()->first;
  if (Histogram::bucket_of(min) != first) min = Histogram::lowest_in(first);
  if (Histogram::bucket_of(max) != last) max = Histogram::highest_in(last);
  raw.set_extremes(min, max);
  return drained;
}

}  // namespace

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

void HistogramReader::read_into(Interval& interval, uint32_t set) {
  sleep_ns(50 * kMicrosecond);  // for programs that had already chosen this set
  for (size_t index = 0; index < plans_.size(); ++index) {
    const RowId id = plans_[index].function.id;
    CallCounts added;
    for (size_t cpu = 0; cpu < collector_.cpu_count(); ++cpu) {
      mf_histogram& source = collector_.histogram(set, index, cpu);
      if (shared(source.count) == 0) continue;
      CpuHistogram drained = drain(source);
      drained.function = id;
      drained.cpu = static_cast<int>(cpu);
      added.completed += drained.raw.count();
      if (drained.raw.count() > 0) interval.histograms.push_back(std::move(drained));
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
    if (added != CallCounts{}) interval.counts[id] += added;
  }
}

void HistogramReader::set_floors(Interval& interval, const Calibrator& calibrator,
                                 int64_t since_ns) const {
  for (CpuHistogram& histogram : interval.histograms) {
    const auto plan = std::ranges::find(plans_, histogram.function,
                                        [](const FunctionPlan& each) { return each.function.id; });
    histogram.floor = calibrator.floor(histogram.cpu, plan->floor_kind(), since_ns);
  }
}

}  // namespace microflow
