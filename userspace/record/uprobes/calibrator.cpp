#include "record/uprobes/calibrator.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/clock.h"
#include "base/error.h"
#include "os/memory_map.h"
#include "os/process.h"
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
// A measurement counts for an interval if it was made no longer than this before the interval.
constexpr int64_t kFreshNs = kSecond;
// A real-time thread can keep us off its CPU for ever.
constexpr int64_t kStarvedNs = 100 * kMillisecond;
// The uncertainty of a floor, as a share of it. The stubs run with warm caches. An empty function
// that is called after a sleep, or with cold caches, measures about this much higher.
constexpr double kLeastUncertainty = 0.3;
// A single step goes through far more of the kernel and the hypervisor, all of which can be cold.
constexpr double kSteppedUncertainty = 0.7;

size_t index_of(FloorKind kind) {
  return static_cast<size_t>(kind.start) + (kind.uses_uretprobe ? kProbeKindCount : 0);
}

const CalibrationStub& stub_for(FloorKind kind) {
  return microflow_calibration_stubs.at(index_of(kind));
}

}  // namespace

Calibrator::Calibrator(BpfCollector& collector, std::set<FloorKind> kinds)
    : collector_(collector), kinds_(std::move(kinds)) {
  if (kinds_.erase(kPatchedFloor) > 0) stub_timer_.emplace();
  is_all_patched_ = kinds_.empty();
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
  const MapEntry* code = find_entry(map, Address(microflow_calibration_stubs.front().start));
  if (code == nullptr) fail("cannot find our own code in /proc/self/maps");
  // Not /proc/self/exe, which is the dynamic linker if the tarball's launcher has started us.
  const UniqueFd self = Process(::getpid()).open_mapped_file(*code);
  if (!self) fail("cannot open our own program, {}; has it been replaced?", code->path);
  UprobeRequest probes{self.get(), ::getpid()};
  UprobeRequest uretprobes{self.get(), ::getpid(), {}, {}, true};
  const auto add_site = [&](UprobeRequest& request, uint64_t address, const mf_site& site) {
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
    if (kind.uses_uretprobe) {
      add_site(uretprobes, stub.start,
               {1, MF_TRAP_URETPROBE, {{function, MF_URETPROBE, 0, -8, 0}}});
    } else {
      add_site(probes, stub.exit, {1, MF_TRAP_STEPPED, {{function, MF_RETURN, 0, 0, 0}}});
    }
  }
  collector_.attach(probes, links_);
  if (!uretprobes.offsets.empty()) collector_.attach(uretprobes, links_);
}

bool Calibrator::has_samples(int cpu) const {
  const std::scoped_lock lock(mutex_);
  return cpus_.contains(cpu) && !cpus_.at(cpu).samples.empty();
}

void Calibrator::burst() {
  const int cpu = ::sched_getcpu();
  const int64_t began_ns = monotonic_ns();
  const auto result = shared(collector_.control().calibration_ns);
  std::vector<std::pair<FloorKind, Sample>> samples;
  // Where only doorbells trap, no latency rests on the traps' times, and once for a CPU is enough.
  const bool needs_traps = !is_all_patched_ || !has_samples(cpu);
  const std::set<FloorKind> kinds = needs_traps ? kinds_ : std::set<FloorKind>();
  for (const FloorKind kind : kinds) {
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
  if (::sched_getcpu() != cpu || samples.size() != kinds.size() * kCallsPerBurst) return;
  for (int round = -1; stub_timer_ && round < 2; ++round) {
    const StubTimer::Cost cost = stub_timer_->measure();
    if (round >= 0) samples.push_back({kPatchedFloor, {began_ns, cost.floor_ns, cost.total_ns}});
  }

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

void Calibrator::measure_system_call() {
  constexpr int kTries = 9;
  // BPF times the system calls only of threads that have met a probe.
  thread_local bool has_met_probe = false;
  if (!std::exchange(has_met_probe, true)) stub_for(*kinds_.begin()).call(0);
  mf_control& control = collector_.control();
  std::vector<double> unseen;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    shared(control.getppid_ns) = 0;
    const int64_t first_ns = monotonic_ns();
    const int64_t before_ns = monotonic_ns();
    ::getppid();
    const int64_t took_ns = monotonic_ns() - before_ns - (before_ns - first_ns);
    if (const auto seen_ns = static_cast<int64_t>(shared(control.getppid_ns)); seen_ns > 0)
      unseen.push_back(static_cast<double>(std::max<int64_t>(took_ns - seen_ns, 0)));
  }
  if (!unseen.empty()) shared(control.system_call_floor_ns) = static_cast<uint64_t>(median(unseen));
}

// Works out each kind of trap's cost from the stubs' total times. The stepped stub takes two
// stepped traps, and an emulated stub takes one emulated and one stepped.
std::array<double, MF_TRAP_KINDS> Calibrator::trap_costs(const CpuState& cpu) const {
  const auto total = [&](FloorKind kind) {
    std::vector<double> totals;
    for (const Sample& sample : cpu.samples.at(kind)) totals.push_back(sample.total_ns);
    return median(totals);
  };
  const double stepped = total({ProbeKind::kStepped, false}) / 2;
  const double emulated = std::max(0.0, total(*kinds_.begin()) - stepped);
  const auto with_uretprobe = std::ranges::find(kinds_, true, &FloorKind::uses_uretprobe);
  if (with_uretprobe == kinds_.end()) return {emulated, stepped, 0};
  return {emulated, stepped,
          std::max(0.0, total(*with_uretprobe) -
                            (is_emulated(with_uretprobe->start) ? emulated : stepped))};
}

void Calibrator::serve(const std::stop_token& stop) {
  thread_id_ = ::gettid();
  const CpuSet home = allowed_cpus();
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !wanted_.empty(); }) && !stop.stop_requested()) {
    // Take the oldest request first, so that a CPU we cannot get onto does not shut out the others.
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
  // A floor from another CPU or another time is less certain: it can be off by half.
  const double share =
      (is_emulated(kind.start) || kind.is_patched ? kLeastUncertainty : kSteppedUncertainty) +
      (floor.is_local ? 0 : 0.3);
  floor.uncertainty_ns = spread + floor.ns * share;
  return floor;
}

double Calibrator::cost_ns(const TrapCounts& traps) const {
  const std::scoped_lock lock(mutex_);
  const auto costs = trap_costs(cpus_.at(latest_cpu_));
  return std::inner_product(traps.begin(), traps.end(), costs.begin(), 0.0);
}

double Calibrator::cost_ns(const FunctionPlan& plan) const {
  if (!plan.is_patched()) return cost_ns(plan.traps_per_call());
  const std::scoped_lock lock(mutex_);
  std::vector<double> totals;
  for (const Sample& sample : cpus_.at(latest_cpu_).samples.at(kPatchedFloor))
    totals.push_back(sample.total_ns);
  return median(totals);
}

int64_t Calibrator::take_stolen_ns() {
  const std::scoped_lock lock(mutex_);
  int64_t most = 0;
  for (auto& [cpu, state] : cpus_) most = std::max(most, std::exchange(state.stolen_ns, 0));
  return most;
}

}  // namespace microflow
