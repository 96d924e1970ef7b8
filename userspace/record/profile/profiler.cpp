#include "record/profile/profiler.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/clock.h"

namespace microflow {
namespace {

constexpr size_t kMostSampledCpus = 8;

int64_t affordable_period_ns(const Limits& limits, double share_of_budget, double sample_ns,
                             int64_t shortest_ns) {
  const double period_ns = sample_ns / (share_of_budget * limits.budget.value_or(1));
  // An odd length keeps it out of step with anything that the program does at round times.
  return std::max(std::llround(period_ns), static_cast<long long>(shortest_ns)) + 7919;
}

}  // namespace

Profiler::Profiler(const RecordOptions& options, const std::vector<FunctionPlan>& plans,
                   const ProcessTable& processes, ObjectCache& objects)
    : processes_(processes),
      unwinder_(objects),
      functions_(plans),
      unprobed_period_ns_(
          affordable_period_ns(options.limits, 0.3, sample_ns_, 200 * kMicrosecond)),
      probed_period_ns_(
          affordable_period_ns(options.limits, 0.05, sample_ns_,
                               options.tails.trigger ? 3600 * kSecond : 4 * kMillisecond)) {}

void Profiler::follow(const CpuSet& active) {
  // Calls are seen only in windows, which may be this far apart.
  constexpr int64_t kQuietNs = 2 * kSecond;
  const int64_t now_ns = monotonic_ns();
  for (const int cpu : active) {
    if (const auto found = cpus_.find(cpu); found != cpus_.end()) {
      found->second.active_ns = now_ns;
    } else if (cpus_.size() < kMostSampledCpus) {
      CpuSampler sampler(cpu, probed_period_ns_, unprobed_period_ns_);
      std::optional slow_loads = CpuSampler::of_slow_loads(cpu, 2 * unprobed_period_ns_);
      const std::scoped_lock lock(mutex_);
      add_cost();
      sampler.set_period(period_ns());
      if (slow_loads) slow_loads->set_enabled(!is_probed_);
      cpus_.emplace(cpu, SampledCpu{std::move(sampler), std::move(slow_loads), now_ns});
    }
  }
  drop_cpus_idle_since(now_ns - kQuietNs);
}

void Profiler::stop() {
  drain();
  drop_cpus_idle_since(INT64_MAX);
}

// Closing a timer can take milliseconds. The governor needs the mutex, so it is not held for that.
void Profiler::drop_cpus_idle_since(int64_t time_ns) {
  std::map<int, SampledCpu> dropped;
  const std::scoped_lock lock(mutex_);
  add_cost();
  for (auto each = cpus_.begin(); each != cpus_.end();) {
    const auto cpu = each++;
    if (cpu->second.active_ns < time_ns) dropped.insert(cpus_.extract(cpu));
  }
}

void Profiler::set_probed(bool is_probed) {
  constexpr size_t kSwitchesKept = 64;
  const std::scoped_lock lock(mutex_);
  add_cost();
  is_probed_ = is_probed;
  switches_.emplace_front(monotonic_ns(), is_probed);
  if (switches_.size() > kSwitchesKept) switches_.pop_back();
  for (const auto& [number, cpu] : cpus_) {
    cpu.sampler.set_period(period_ns());
    if (cpu.slow_loads) cpu.slow_loads->set_enabled(!is_probed);
  }
}

bool Profiler::was_probed(int64_t time_ns) {
  const std::scoped_lock lock(mutex_);
  const auto last =
      std::ranges::find_if(switches_, [&](const auto& each) { return each.first <= time_ns; });
  return last == switches_.end() || last->second;
}

void Profiler::add_cost() {
  const int64_t now_ns = monotonic_ns();
  const auto elapsed_ns = static_cast<double>(now_ns - std::exchange(counted_ns_, now_ns));
  if (!cpus_.empty()) cost_ns_ += sample_ns_ * elapsed_ns / static_cast<double>(period_ns());
}

int64_t Profiler::take_cost_ns() {
  const std::scoped_lock lock(mutex_);
  add_cost();
  return std::llround(std::exchange(cost_ns_, 0));
}

void Profiler::drain() {
  std::set<pid_t> pids;
  for (const auto& [number, process] : processes_.met()) pids.insert(process->pid());
  uint64_t most_slow_loads = 0;
  for (auto& [number, cpu] : cpus_) {
    cpu.sampler.drain([&](const StackSample& sample) {
      if (pids.contains(sample.process)) add(sample, false);
    });
    if (!cpu.slow_loads) continue;
    uint64_t count = 0;
    cpu.slow_loads->drain([&](const StackSample& sample) {
      if (pids.contains(sample.process)) add(sample, true);
      most_slow_loads = std::max(most_slow_loads, ++count);
    });
  }
  const std::scoped_lock lock(mutex_);
  cost_ns_ += sample_ns_ * static_cast<double>(most_slow_loads);
}

void Profiler::add(const StackSample& sample, bool is_slow_load) {
  const CodeSite* site =
      unwinder_.site_at(sample.process, is_slow_load ? sample.load : sample.instruction);
  if (site == nullptr || !site->object) return;
  const std::vector<const CodeSite*> stack =
      unwinder_.unwind({sample.process, sample.instruction, sample.stack_pointer.value(),
                        sample.rbp, sample.stack_pointer, sample.stack});
  for (const auto& [function, position] : functions_.find_in(stack)) {
    SampleCounts& counts = profiles_[function][site->in_file];
    ++(is_slow_load                 ? counts.slow_loads
       : was_probed(sample.time_ns) ? counts.probed
                                    : counts.unprobed);
    if (is_slow_load) counts.slow_load_cycles += sample.load_cycles;
  }
}

}  // namespace microflow
