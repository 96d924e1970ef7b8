#include "record/patch/stub_memory.h"

#include <cpuid.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <random>

#include "base/shared.h"

namespace microflow {
namespace {

size_t configured_cpus() {
  static const auto kCount = static_cast<size_t>(::sysconf(_SC_NPROCESSORS_CONF));
  return kCount;
}

bool has_rdpid() {
  std::array<unsigned, 4> words{};
  return __get_cpuid_count(7, 0, words.data(), &words[1], &words[2], &words[3]) != 0 &&
         (words[2] & bit_RDPID) != 0;
}

}  // namespace

CpuHistogram drain_histogram(mf_histogram& source) {
  CpuHistogram drained;
  Histogram& raw = drained.raw;
  if (shared(source.count).exchange(0) == 0) return drained;
  for (uint32_t bucket = 0; bucket < MF_BUCKETS; ++bucket) {
    const auto count = shared(source.buckets[bucket]);
    if (count.load(std::memory_order_relaxed) != 0) raw.add_to_bucket(bucket, count.exchange(0));
  }
  uint64_t min = ~shared(source.inverted_min).exchange(0);
  uint64_t max = shared(source.max).exchange(0);
  drained.nested_cost_ns = shared(source.nested_cost_ns).exchange(0);
  if (raw.count() == 0) return drained;
  // A writer that was preempted halfway can leave extremes that disagree with the buckets.
  const uint32_t first = raw.buckets().begin()->first;
  const uint32_t last = raw.buckets().rbegin()->first;
  if (Histogram::bucket_of(min) != first) min = Histogram::lowest_in(first);
  if (Histogram::bucket_of(max) != last) max = Histogram::highest_in(last);
  raw.set_extremes(min, max);
  return drained;
}

uint64_t StubMemory::size_for(size_t function_count) {
  return Address(stub::histogram_offset(configured_cpus(), function_count, 0, 0) + kPageSize - 1)
      .page()
      .value();
}

StubMemory::StubMemory(UniqueFd file, size_t function_count, double ns_per_tick)
    : file_(std::move(file)),
      function_count_(function_count),
      mapping_(file_.get(), size_for(function_count), PROT_READ | PROT_WRITE) {
  ledger().magic = stub::Ledger::kMagic;
  settings().cpu_count = configured_cpus();
  settings().has_rdpid = has_rdpid() ? 1 : 0;
  settings().ns_per_tick = std::llround(std::ldexp(ns_per_tick, stub::kTickFractionBits));
  std::random_device seeds;
  for (stub::Cpu& cpu : cpus()) cpu.random = seeds();
}

std::span<stub::Cpu> StubMemory::cpus() const {
  return {reinterpret_cast<stub::Cpu*>(mapping_.as<uint8_t>() + stub::cpu_offset(0)),
          configured_cpus()};
}

std::vector<CpuHistogram> StubMemory::drain(size_t function, uint32_t set) const {
  std::vector<CpuHistogram> histograms;
  for (size_t cpu = 0; cpu < cpus().size(); ++cpu) {
    // Reading a histogram that has never been used would give it memory.
    if (shared(cpus()[cpu].counts.at(function).completed) == 0) continue;
    CpuHistogram drained = drain_histogram(*reinterpret_cast<mf_histogram*>(
        mapping_.as<uint8_t>() + stub::histogram_offset(cpus().size(), function, set, cpu)));
    drained.cpu = static_cast<int>(cpu);
    if (drained.raw.count() > 0) histograms.push_back(std::move(drained));
  }
  return histograms;
}

CallCounts StubMemory::counts(size_t function) const {
  CallCounts total;
  for (stub::Cpu& cpu : cpus()) {
    stub::Counts& counts = cpu.counts.at(function);
    total += {.entries = shared(counts.entries),
              .completed = shared(counts.completed),
              .abandoned = shared(counts.abandoned),
              .unpaired = shared(counts.unpaired),
              .untimed = shared(counts.untimed)};
  }
  return total;
}

uint64_t StubMemory::calls_in_flight() const {
  return std::ranges::count_if(memory().keys, [](uint64_t& key) { return shared(key) != 0; });
}

std::vector<StubMemory::OpenCall> StubMemory::remove_calls(
    const std::function<bool(const OpenCall&)>& is_over) const {
  std::vector<OpenCall> removed;
  for (size_t index = 0; index < stub::kFrameCount; ++index) {
    uint64_t key = shared(memory().keys.at(index));
    if (key == 0) continue;
    stub::Frame& frame = memory().frames.at(index);
    uint64_t start_ticks = shared(frame.start_ticks);
    const OpenCall call{key >> stub::kFunctionShift,
                        Address(key & ((uint64_t{1} << stub::kFunctionShift) - 1)),
                        shared(frame.return_address), frame.kind != stub::Frame::kSampled};
    // The call may be just beginning, or may have ended, and another begun, while we looked.
    if (start_ticks == 0 || call.function >= function_count_ || !is_over(call) ||
        !shared(frame.start_ticks).compare_exchange_strong(start_ticks, 0) ||
        !shared(memory().keys.at(index)).compare_exchange_strong(key, 0))
      continue;
    removed.push_back(call);
  }
  return removed;
}

}  // namespace microflow
