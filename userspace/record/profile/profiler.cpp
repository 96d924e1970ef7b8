#include "record/profile/profiler.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "binary/elf/stack_walk.h"

namespace microflow {
namespace {

constexpr size_t kMostSampledCpus = 8;

// The function's own instructions, with its cold parts and the functions that it tail-calls.
std::vector<CodeRange> own_code_of(const FunctionPlan& plan) {
  std::vector<CodeRange> ranges;
  if (const auto& extent = plan.found.extent) {
    for (const FlowGraph::Node node : members_of(extent->body()))
      ranges.push_back({extent->graph->at(node).address, extent->graph->at(node).next()});
    return ranges;
  }
  std::vector<PlannedProbe> probes = plan.exits;
  probes.push_back(plan.enter);
  for (const PlannedProbe& probe : probes) {
    if (const auto range = plan.found.object->range_holding(probe.instruction.address))
      ranges.push_back(*range);
  }
  return ranges;
}

int64_t affordable_period_ns(const Limits& limits, double share_of_budget, double sample_ns,
                             int64_t shortest_ns) {
  const double period_ns = sample_ns / (share_of_budget * limits.budget.value_or(1));
  // An odd length keeps it out of step with anything that the program does at round times.
  return std::max(std::llround(period_ns), static_cast<long long>(shortest_ns)) + 7919;
}

}  // namespace

Profiler::Profiler(const RecordOptions& options, const std::vector<FunctionPlan>& plans,
                   const ProcessTable& processes, ObjectCache& objects)
    : plans_(plans),
      processes_(processes),
      objects_(objects),
      unprobed_period_ns_(
          affordable_period_ns(options.limits, 0.3, sample_ns_, 200 * kMicrosecond)),
      probed_period_ns_(
          affordable_period_ns(options.limits, 0.05, sample_ns_,
                               options.tails.trigger ? 3600 * kSecond : 4 * kMillisecond)) {
  std::ranges::transform(plans, std::back_inserter(own_code_), own_code_of);
}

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
  std::map<pid_t, ProcessCode> current;
  for (const auto& [number, process] : processes_.met()) {
    ProcessCode& code = current[process->pid()] = std::move(code_[process->pid()]);
    if (code.process != process) code = {process};
  }
  code_ = std::move(current);
  uint64_t most_slow_loads = 0;
  for (auto& [number, cpu] : cpus_) {
    cpu.sampler.drain([this](const StackSample& sample) { add(sample, false); });
    if (!cpu.slow_loads) continue;
    uint64_t count = 0;
    cpu.slow_loads->drain([&](const StackSample& sample) {
      add(sample, true);
      most_slow_loads = std::max(most_slow_loads, ++count);
    });
  }
  const std::scoped_lock lock(mutex_);
  cost_ns_ += sample_ns_ * static_cast<double>(most_slow_loads);
}

std::optional<Profiler::Place> Profiler::describe(const ProcessCode& code, Address address) {
  const MapEntry* entry = find_entry(code.map, address);
  if (entry == nullptr || !is_code_from_file(*entry)) return std::nullopt;
  const auto object = objects_.mapped_at(*code.process, *entry);
  const auto bias =
      object ? object->file().load_bias(entry->range, entry->file_offset) : std::nullopt;
  if (!bias) return std::nullopt;
  const uint64_t inside = address.value() - *bias;
  Place place{{entry->path, entry->file_offset + (address - entry->range.start)},
              object->unwind_table().frame_rule(inside)};
  for (size_t index = 0; index < plans_.size(); ++index) {
    if (&plans_[index].found.object->file() == &object->file() &&
        std::ranges::any_of(own_code_[index],
                            [&](CodeRange each) { return each.contains(inside); }))
      place.functions.push_back(index);
  }
  return place;
}

const Profiler::Place* Profiler::place_of(ProcessCode& code, Address address) {
  constexpr size_t kMostPlaces = 65536;
  if (const auto known = code.places.find(address); known != code.places.end())
    return &known->second;
  std::optional<Place> place;
  try {
    // Reading the map takes a lock that the target needs, so do it seldom.
    if (find_entry(code.map, address) == nullptr && monotonic_ns() - code.read_ns > kSecond) {
      code.read_ns = monotonic_ns();
      code.map = code.process->memory_map();
    }
    place = describe(code, address);
  } catch (const Error&) {
    // An odd object, or a process that has ended, is no reason to end a recording.
  }
  if (!place) return nullptr;
  if (code.places.size() >= kMostPlaces) code.places.clear();
  return &(code.places[address] = std::move(*place));
}

void Profiler::add(const StackSample& sample, bool is_slow_load) {
  const auto code = code_.find(sample.process);
  if (code == code_.end()) return;
  const Place* place = place_of(code->second, is_slow_load ? sample.load : sample.instruction);
  if (place == nullptr) return;
  const FilePlace sampled = place->in_file;
  place = place_of(code->second, sample.instruction);
  if (place == nullptr) return;
  std::set<size_t> functions;
  StackWalk walk(sample.stack, sample.stack_pointer, sample.stack_pointer.value(), sample.rbp);
  // Only the innermost frame can be a linkage stub, whose rule has a form that we do not read.
  for (std::optional rule = place->rule.value_or(FrameRule{.caller_stack_offset = kWord});
       place != nullptr;) {
    functions.insert(place->functions.begin(), place->functions.end());
    const auto caller = rule ? walk.leave(*rule) : std::nullopt;
    // A call may be its function's last instruction.
    place = caller ? place_of(code->second, *caller - 1) : nullptr;
    if (place != nullptr) rule = place->rule;
  }
  for (const size_t function : functions) {
    SampleCounts& counts = profiles_[function][sampled];
    ++(is_slow_load                 ? counts.slow_loads
       : was_probed(sample.time_ns) ? counts.probed
                                    : counts.unprobed);
    if (is_slow_load) counts.slow_load_cycles += sample.load_cycles;
  }
}

}  // namespace microflow
