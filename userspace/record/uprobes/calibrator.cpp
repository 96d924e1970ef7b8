#include "collect/calibrator.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory_map.h"
#include "stats/distribution.h"

struct CalibrationStub {
  void (*call)(int);
  uint64_t start;
  uint64_t exit;
};
extern "C" const std::array<CalibrationStub, 2 * microflow::kProbeKindCount>
    microflow_calibration_stubs;

namespace microflow {
namespace {

constexpr int64_t kBurstPeriodNs = 125 * kMillisecond;
constexpr int kCallsPerBurst = 4;
constexpr size_t kSamplesKept = 16 * size_t{kCallsPerBurst};
// How far before an interval a measurement still speaks for it.
constexpr int64_t kFreshNs = kSecond;
// A real-time thread can keep us off its CPU for ever.
constexpr int64_t kStarvedNs = 100 * kMillisecond;
// The stubs run warm. An empty function that is called after a sleep, or with the caches swept,
// reads about this much of the floor too high.
constexpr double kLeastUncertainty = 0.3;
// A single step goes through far more of the kernel and the hypervisor, all of which can be cold.
constexpr double kSteppedUncertainty = 0.7;

size_t index_of(FloorKind kind) {
  return static_cast<size_t>(kind.start) + (kind.is_hooked ? kProbeKindCount : 0);
}

const CalibrationStub& stub_for(FloorKind kind) {
  return microflow_calibration_stubs.at(index_of(kind));
}

}  // namespace

Calibrator::Calibrator(BpfCollector& collector, std::set<FloorKind> kinds)
    : collector_(collector), kinds_(std::move(kinds)) {
  // A uretprobe may have to give way to probes on `ret` during the run.
  for (const FloorKind kind : std::set(kinds_)) kinds_.insert({kind.start, false});
  // The costs of traps are worked out from one stub of each sort.
  kinds_.insert({ProbeKind::kStepped, false});
  if (!is_emulated(kinds_.begin()->start)) kinds_.insert({ProbeKind::kPush, false});
  attach();
  {
    const ScopedPin pin(::sched_getcpu());
    for (int i = 0; i < 4; ++i) burst();
  }
  if (cpus_.empty()) fail("uprobes attach on this kernel, but they do not fire");
  const auto costs = trap_costs(cpus_.begin()->second);
  for (mf_cpu& cpu : collector_.cpus()) std::ranges::copy(costs, cpu.cost_ns);
  cpus_.begin()->second.stolen_ns = 0;
  worker_.emplace([this](const std::stop_token& stop) { serve(stop); });
}

void Calibrator::attach() {
  const MemoryMap map = parse_memory_map(try_read_text("/proc/self/maps").value_or(""));
  const UniqueFd self = open_file("/proc/self/exe");
  UprobeRequest probes{self.get(), ::getpid()};
  UprobeRequest hooks{self.get(), ::getpid(), {}, {}, true};
  const auto add_site = [&](UprobeRequest& request, uint64_t address, const mf_site& site) {
    const MapEntry* code = find_entry(map, Address(address));
    if (code == nullptr) fail("cannot find our own code in /proc/self/maps");
    const uint32_t index = collector_.new_site();
    collector_.site(index) = site;
    request.offsets.push_back(Address(address) - code->range.start + code->file_offset);
    request.cookies.push_back(MF_COOKIE(MF_RECORDER_PROCESS, 0, index));
  };
  for (const FloorKind kind : kinds_) {
    const auto function = static_cast<uint16_t>(collector_.function_count() + index_of(kind));
    const CalibrationStub& stub = stub_for(kind);
    collector_.function(function).flags = MF_CALIBRATION;
    add_site(probes, stub.start,
             {2, MF_TRAP_EMULATED, {{function, MF_ENTER, 0, 0, 0}, {function, MF_START, 0, 0, 0}}});
    if (kind.is_hooked) {
      add_site(hooks, stub.start, {1, MF_TRAP_HOOK, {{function, MF_HOOKED, 0, -8, 0}}});
    } else {
      add_site(probes, stub.exit, {1, MF_TRAP_STEPPED, {{function, MF_RETURN, 0, 0, 0}}});
    }
  }
  collector_.attach(probes, links_);
  if (!hooks.offsets.empty()) collector_.attach(hooks, links_);
}

void Calibrator::burst() {
  const int cpu = ::sched_getcpu();
  const int64_t began_ns = monotonic_ns();
  const auto result = shared(collector_.control().calibration_ns);
  std::vector<std::pair<FloorKind, Sample>> samples;
  for (const FloorKind kind : kinds_) {
    // The first call pays for having just arrived on this CPU.
    for (int call = -1; call < kCallsPerBurst; ++call) {
      result = 0;
      const int64_t before = monotonic_ns();
      stub_for(kind).call(0);
      const auto total_ns = static_cast<double>(monotonic_ns() - before);
      if (call >= 0 && result != 0) {
        samples.push_back({kind, {before, static_cast<double>(result), total_ns}});
      }
    }
  }
  if (::sched_getcpu() != cpu || samples.size() != kinds_.size() * kCallsPerBurst) return;

  const int64_t took_ns = monotonic_ns() - began_ns;
  const std::scoped_lock lock(mutex_);
  CpuState& state = cpus_[cpu];
  state.stolen_ns += took_ns;
  for (const auto& [kind, sample] : samples) {
    auto& kept = state.samples[kind];
    kept.push_back(sample);
    if (kept.size() > kSamplesKept) kept.pop_front();
  }
  latest_cpu_ = cpu;
  const auto costs = trap_costs(state);
  for (size_t i = 0; i < costs.size(); ++i) {
    shared(collector_.cpus()[cpu].cost_ns[i]) = static_cast<uint64_t>(costs.at(i));
  }
}

// The stepped stub is two stepped traps; an emulated stub is one of each.
std::array<double, MF_TRAP_KINDS> Calibrator::trap_costs(const CpuState& cpu) const {
  const auto total = [&](FloorKind kind) {
    std::vector<double> totals;
    for (const Sample& sample : cpu.samples.at(kind)) totals.push_back(sample.total_ns);
    return median(totals);
  };
  const double stepped = total({ProbeKind::kStepped, false}) / 2;
  const double emulated = std::max(0.0, total(*kinds_.begin()) - stepped);
  const auto hooked = std::ranges::find(kinds_, true, &FloorKind::is_hooked);
  if (hooked == kinds_.end()) return {emulated, stepped, 0};
  return {emulated, stepped,
          std::max(0.0, total(*hooked) - (is_emulated(hooked->start) ? emulated : stepped))};
}

void Calibrator::serve(const std::stop_token& stop) {
  thread_id_ = ::gettid();
  const CpuSet home = allowed_cpus();
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !wanted_.empty(); }) && !stop.stop_requested()) {
    // In turn, so that a CPU we cannot get onto does not shut out the others.
    const auto next =
        std::ranges::min_element(wanted_, {}, [&](int cpu) { return cpus_[cpu].requested_ns; });
    const int cpu = wanted_.extract(next).value();
    busy_since_ns_ = monotonic_ns();
    lock.unlock();
    if (try_set_affinity(0, {cpu})) burst();
    try_set_affinity(0, home);
    lock.lock();
    busy_since_ns_.reset();
    changed_.notify_all();
  }
}

void Calibrator::request(const CpuSet& cpus, bool is_budget_tight) {
  const int64_t period_ns = is_budget_tight ? 4 * kBurstPeriodNs : kBurstPeriodNs;
  if (worker_) worker_->rethrow_failure();
  const int64_t now = monotonic_ns();
  const std::scoped_lock lock(mutex_);
  if (busy_since_ns_ && now - *busy_since_ns_ > kStarvedNs)
    try_set_affinity(thread_id_, allowed_cpus());
  for (const int cpu : cpus) {
    CpuState& state = cpus_[cpu];
    if (now - state.requested_ns < period_ns || !wanted_.insert(cpu).second) continue;
    state.requested_ns = now;
    changed_.notify_all();
  }
}

void Calibrator::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::nanoseconds(kStarvedNs),
                    [&] { return wanted_.empty() && !busy_since_ns_; });
}

ProbeFloor Calibrator::floor(int cpu, FloorKind kind, int64_t since_ns) const {
  const std::scoped_lock lock(mutex_);
  const auto own = cpus_.find(cpu);
  const bool has_own = own != cpus_.end() && !own->second.samples.empty();
  const auto& samples = (has_own ? own->second : cpus_.at(latest_cpu_)).samples.at(kind);
  const int64_t oldest_ns = since_ns - kFreshNs;
  const bool is_fresh = samples.back().time_ns >= oldest_ns;
  Distribution floors;
  for (const Sample& sample : samples) {
    if (!is_fresh || sample.time_ns >= oldest_ns) floors.add(sample.floor_ns);
  }
  ProbeFloor floor{.ns = floors.unchecked_quantile(0.5), .is_local = has_own && is_fresh};
  const double spread = floors.unchecked_quantile(0.75) - floors.unchecked_quantile(0.25);
  // Floors from another CPU or time have been off by half.
  const double share = (is_emulated(kind.start) ? kLeastUncertainty : kSteppedUncertainty) +
                       (floor.is_local ? 0 : 0.3);
  floor.uncertainty_ns = spread + floor.ns * share;
  return floor;
}

double Calibrator::cost_ns(const TrapCounts& traps) const {
  const std::scoped_lock lock(mutex_);
  const auto costs = trap_costs(cpus_.at(latest_cpu_));
  return std::inner_product(traps.begin(), traps.end(), costs.begin(), 0.0);
}

int64_t Calibrator::take_stolen_ns() {
  const std::scoped_lock lock(mutex_);
  int64_t most = 0;
  for (auto& [cpu, state] : cpus_) most = std::max(most, std::exchange(state.stolen_ns, 0));
  return most;
}

}  // namespace microflow
