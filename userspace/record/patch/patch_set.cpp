#include "record/patch/patch_set.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/shared.h"
#include "os/tick_rate.h"
#include "record/patch/stub_timer.h"
#include "target/process_code.h"

namespace microflow {
namespace {

// A sampled call is not timed, so most calls must not be sampled.
constexpr double kMostSampled = 0.25;

void ask_for_return_site(stub::Function& function, uint64_t address) {
  auto& wanted = function.unwatched_returns;
  shared(wanted.at(address % wanted.size())) = address;
}

}  // namespace

PatchSet::PatchSet(const RecordOptions& options, const std::shared_ptr<const Process>& target,
                   std::vector<FunctionPlan>& plans, ObjectCache& objects, LaunchedCommand* command)
    : options_(options),
      target_(target),
      plans_(plans),
      objects_(objects),
      functions_(plans.size()) {
  if (options.probes != ProbeMethod::kPatch) return;
  try {
    auto patched =
        std::make_shared<PatchedProcess>(target, plans_, objects, ns_per_tick(), command);
    plans = plans_;
    if (std::ranges::any_of(plans, &FunctionPlan::is_patched)) add(std::move(patched));
  } catch (const Error& error) {
    for (FunctionPlan& plan : plans) plan.function.notes.push_back(unpatched_note(error.cause()));
    plans_ = plans;
  }
}

// Children that were forked while the jumps were in have them too, although their stubs are idle.
PatchSet::~PatchSet() {
  if (std::ranges::none_of(plans_, &FunctionPlan::is_patched)) return;
  members_.clear();
  for (const pid_t pid : descendants_of(target_->pid())) {
    if (const auto child = Process::try_open(pid)) try_remove_jumps(*child);
  }
}

void PatchSet::begin_recording() {
  new_programs_.clear();
  for (const Member& member : members_) new_programs_.push_back(member.patched->program());
  tried_.clear();
  for (size_t index = 0; index < functions_.size(); ++index) {
    if (functions_[index].has_unpatched_return) unpaired_functions_.push_back(index);
  }
  use_histogram_set(0);
}

void PatchSet::add(std::shared_ptr<PatchedProcess> patched) {
  new_programs_.push_back(patched->program());
  const size_t cpu_count = patched->memory().cpus().size();
  const std::scoped_lock lock(mutex_);
  patched->set_armed(is_armed_);
  write_settings(
      members_.emplace_back(Member{std::move(patched), std::vector<uint64_t>(cpu_count)}));
}

void PatchSet::write_settings(const Member& member) const {
  const StubMemory& memory = member.patched->memory();
  stub::Settings& settings = memory.settings();
  shared(settings.histogram_set) = histogram_set_;
  shared(settings.hit_cost_ns) = std::llround(hit_ns_);
  shared(settings.watches_tails) = options_.tails.trigger ? 1 : 0;
  for (size_t index = 0; index < functions_.size(); ++index) {
    const FunctionState& state = functions_[index];
    stub::Function& function = memory.function(index);
    shared(function.sample_threshold) =
        index == fully_reported_ ? MF_KEY_RANGE : state.sample_threshold;
    if (!options_.tails.trigger) continue;
    shared(function.raises_slow_ns) = state.slow_ns == 0 ? 1 : 0;
    if (state.slow_ns != 0 || shared(function.slow_ns) == 0)
      shared(function.slow_ns) = std::max<uint64_t>(state.slow_ns, 1);
  }
  shared(settings.is_admitting) = is_admitting_ ? 1 : 0;
}

void PatchSet::write_settings() const {
  for (const Member& member : members_) write_settings(member);
}

void PatchSet::patch_new_processes(const ProcessTable& processes, Progress& progress) {
  // Patching takes a few milliseconds, and the session has other work.
  const int64_t deadline_ns = monotonic_ns() + 50 * kMillisecond;
  const ProcessTable::Processes all = processes.all();
  std::erase_if(tried_, [&](const auto& each) {
    return !all.contains(each.first) || !each.second.is_current();
  });
  for (const auto& [number, process] : all) {
    if (monotonic_ns() > deadline_ns) break;
    const auto is_it = [pid = process->pid()](const Member& member) {
      return member.patched->process().pid() == pid && member.patched->is_current();
    };
    if (process->has_exited() || !tried_.try_emplace(number, *process).second ||
        std::ranges::any_of(members_, is_it))
      continue;
    const auto is_loaded = [&process = process](const FunctionPlan& plan) {
      return plan.is_patched() && load_bias(plan.found.object->file(), *process);
    };
    try {
      if (std::ranges::any_of(plans_, is_loaded))
        add(std::make_shared<PatchedProcess>(process, plans_, objects_, ns_per_tick(), nullptr));
    } catch (const Error& error) {
      if (process->has_exited() || !tried_.at(number).is_current() ||
          std::exchange(has_warned_, true))
        continue;
      progress.warn(fmt::format("the calls of process {}, and perhaps of others, are left out: {}",
                                process->pid(), error.cause()));
    }
  }
}

void PatchSet::patch_return_sites(Member& member) {
  PatchedProcess& patched = *member.patched;
  for (size_t index = 0; index < plans_.size(); ++index) {
    if (!plans_[index].leaves_unseen) continue;
    for (uint64_t& wanted : patched.memory().function(index).unwatched_returns) {
      const uint64_t address = shared(wanted).exchange(0);
      if (address == 0 || !member.known_return_sites.emplace(index, address).second) continue;
      std::optional<CodeLocation> site;
      try {
        site = objects_.code_at(patched.process(), Address(address));
      } catch (const Error&) {
        // An odd object is no reason to end a recording.
      }
      if ((site && patched.add_return_site(*site, index)) || !patched.is_current()) continue;
      if (!std::exchange(functions_[index].has_unpatched_return, true))
        unpaired_functions_.push_back(index);
    }
  }
}

void PatchSet::tend(const ProcessTable& processes, Progress& progress) {
  if (std::ranges::none_of(plans_, &FunctionPlan::is_patched)) return;
  patch_new_processes(processes, progress);
  for (Member& member : members_) {
    member.patched->keep_alive();
    patch_return_sites(member);
  }
}

void PatchSet::set_hit_cost(double hit_ns) {
  const std::scoped_lock lock(mutex_);
  hit_ns_ = hit_ns;
  write_settings();
}

void PatchSet::set_slow_threshold(size_t function, uint64_t slow_ns) {
  const std::scoped_lock lock(mutex_);
  functions_.at(function).slow_ns = slow_ns;
}

CallCounts PatchSet::total_counts(size_t function) const {
  CallCounts total = functions_.at(function).counted_elsewhere;
  for (const Member& member : members_) total += member.patched->memory().counts(function);
  return total;
}

CallCounts PatchSet::counts(size_t function) const {
  const std::scoped_lock lock(mutex_);
  return total_counts(function);
}

void PatchSet::read_into(Interval& interval, const std::vector<FunctionPlan>& plans, uint32_t set) {
  for (size_t index = 0; index < plans.size(); ++index) {
    if (!plans[index].is_patched()) continue;
    const RowId id = plans[index].function.id;
    const CallCounts now = counts(index);
    const CallCounts before = std::exchange(functions_[index].reported, now);
    CallCounts added{now.entries - before.entries,   0, now.abandoned - before.abandoned,
                     now.unpaired - before.unpaired, 0, now.outlasted - before.outlasted,
                     now.untimed - before.untimed};
    for (const Member& member : members_) {
      for (CpuHistogram& histogram : member.patched->memory().drain(index, set)) {
        histogram.function = id;
        added.completed += histogram.raw.count();
        interval.histograms.push_back(std::move(histogram));
      }
    }
    if (added != CallCounts{}) interval.counts[id] += added;
  }
  // A process that has ended is kept until both sets of its histograms have been read.
  for (Member& member : members_) member.reads_since_end += member.patched->is_current() ? 0 : 1;
  std::vector<std::shared_ptr<PatchedProcess>> ended;
  const std::scoped_lock lock(mutex_);
  std::erase_if(members_, [&](const Member& member) {
    if (member.reads_since_end < 3) return false;
    for (size_t index = 0; index < functions_.size(); ++index)
      functions_[index].counted_elsewhere += member.patched->memory().counts(index);
    ended.push_back(member.patched);
    return true;
  });
}

CpuSet PatchSet::take_active_cpus() {
  std::map<int, uint64_t> hits;
  for (const Member& member : members_) {
    int number = 0;
    for (stub::Cpu& cpu : member.patched->memory().cpus()) hits[number++] += shared(cpu.hits);
  }
  CpuSet active;
  for (const auto& [cpu, count] : hits) {
    if (std::exchange(hits_seen_[cpu], count) < count) active.insert(cpu);
  }
  return active;
}

// Waking the recorder is most of it, which in a virtual machine takes about the first guess.
double PatchSet::mean_ring_ns() const {
  double count = 4;
  double total_ns = count * 15 * kMicrosecond;
  for (const Member& member : members_) {
    for (stub::Cpu& cpu : member.patched->memory().cpus()) {
      count += static_cast<double>(shared(cpu.rings));
      total_ns += static_cast<double>(shared(cpu.ring_ns));
    }
  }
  return total_ns / count;
}

int64_t PatchSet::admitted_ns() const {
  return admitted_before_ns_ + (is_admitting_ ? monotonic_ns() - admission_changed_ns_ : 0);
}

// The share of the budget that sampled calls may take. Where the budget is enough to time every
// call, or nearly, that comes first.
double PatchSet::sampling_share(double budget) const {
  constexpr double kLeast = 0.08;
  constexpr double kMost = 0.25;
  constexpr double kPlanned = 0.85;
  constexpr double kOutOfReach = 1.25;
  double for_all_calls = 0;
  for (const FunctionState& function : functions_) {
    const CallRate& rate = function.rate;
    if (rate.admitted_seconds > 0)
      for_all_calls += 2 * hit_ns_ * rate.calls / (rate.admitted_seconds * kSecond * budget);
  }
  return for_all_calls > kOutOfReach ? kMost : std::clamp(kPlanned - for_all_calls, kLeast, kMost);
}

void PatchSet::set_threshold(size_t function, uint64_t threshold) {
  const std::scoped_lock lock(mutex_);
  if (!plans_.at(function).is_patched()) return;
  CallRate& rate = functions_[function].rate;
  const int64_t now_ns = monotonic_ns();
  const uint64_t entries = total_counts(function).entries;
  const double seconds = static_cast<double>(now_ns - rate.time_ns) / kSecond;
  const double kept = rate.entries == 0 ? 0 : std::exp(-seconds);
  const int64_t admitted = admitted_ns();
  rate = {
      now_ns,
      admitted,
      entries,
      kept * rate.calls + static_cast<double>(entries - rate.entries),
      kept * rate.seconds + seconds,
      kept * rate.admitted_seconds + static_cast<double>(admitted - rate.admitted_ns) / kSecond};
  double share = kMostSampled;
  if (options_.limits.budget) {
    const auto count = std::ranges::count_if(plans_, &FunctionPlan::is_patched);
    const double budget = *options_.limits.budget;
    const double sampling_ns = sampling_share(budget) * budget * kSecond;  // in each second
    // A sampled call rings at its entry and at its exit.
    const double affordable =
        sampling_ns * rate.seconds / (2 * mean_ring_ns() * static_cast<double>(count));
    share = entries == 0 ? 0 : std::min(share, affordable / std::max(rate.calls, 1e-9));
  }
  functions_[function].sample_threshold =
      std::min(threshold, static_cast<uint64_t>(share * MF_KEY_RANGE));
}

void PatchSet::report_all_calls(std::optional<size_t> function) {
  const std::scoped_lock lock(mutex_);
  fully_reported_ = function;
  write_settings();
}

void PatchSet::set_armed(bool is_armed) {
  const std::scoped_lock lock(mutex_);
  is_armed_ = is_armed;
  for (const Member& member : members_) member.patched->set_armed(is_armed);
}

void PatchSet::admit_calls(bool admits) {
  const std::scoped_lock lock(mutex_);
  admitted_before_ns_ = admitted_ns();
  admission_changed_ns_ = monotonic_ns();
  is_admitting_ = admits;
  for (const Member& member : members_) {
    for (stub::Cpu& cpu : member.patched->memory().cpus())
      shared(cpu.is_thread_unwatched) = admits && options_.tails.trigger ? 1 : 0;
  }
  write_settings();
}

// A thread's cost is not known. It is taken to be that of the busiest CPU, or all of it if the
// process has only one thread.
int64_t PatchSet::cost_ns() const {
  std::map<size_t, uint64_t> by_cpu;
  uint64_t most = 0;
  for (const Member& member : members_) {
    uint64_t in_process = 0;
    const std::span<stub::Cpu> cpus = member.patched->memory().cpus();
    for (size_t cpu = 0; cpu < cpus.size(); ++cpu) {
      const uint64_t hits = shared(cpus[cpu].hits) - member.hits_before_period[cpu];
      in_process += hits;
      most = std::max(most, by_cpu[cpu] += hits);
    }
    most = std::max(most, in_process / member.patched->thread_count());
  }
  return std::llround(static_cast<double>(most) * hit_ns_);
}

int64_t PatchSet::period_cost_ns() const {
  const std::scoped_lock lock(mutex_);
  return cost_ns();
}

int64_t PatchSet::begin_period(int64_t cost_limit_ns) {
  const std::scoped_lock lock(mutex_);
  const int64_t ended_ns = cost_ns();
  const auto allowed = static_cast<uint64_t>(static_cast<double>(cost_limit_ns) / (hit_ns_ + 0.1));
  for (Member& member : members_) {
    const std::span<stub::Cpu> cpus = member.patched->memory().cpus();
    for (size_t cpu = 0; cpu < cpus.size(); ++cpu) {
      const uint64_t hits = member.hits_before_period[cpu] = shared(cpus[cpu].hits);
      shared(cpus[cpu].hit_limit) = cost_limit_ns == 0 ? 0 : hits + allowed + 1;
    }
  }
  return ended_ns;
}

uint64_t PatchSet::calls_in_flight() const {
  const std::scoped_lock lock(mutex_);
  uint64_t calls = 0;
  for (const Member& member : members_) calls += member.patched->memory().calls_in_flight();
  return calls;
}

void PatchSet::drop_dead_calls() {
  const std::scoped_lock lock(mutex_);
  for (const Member& member : members_) {
    const PatchedProcess& patched = *member.patched;
    const auto is_dead = [&](const StubMemory::OpenCall& call) {
      return patched.process().read_word(call.stack_pointer) != call.return_address;
    };
    for (const StubMemory::OpenCall& call : patched.memory().remove_calls(is_dead)) {
      const bool is_unseen = plans_[call.function].leaves_unseen;
      if (is_unseen)
        ask_for_return_site(patched.memory().function(call.function), call.return_address);
      CallCounts& counts = functions_[call.function].counted_elsewhere;
      if (call.is_counted) ++(is_unseen ? counts.unpaired : counts.abandoned);
    }
  }
}

void PatchSet::give_up_on_calls() {
  const std::scoped_lock lock(mutex_);
  for (const Member& member : members_) {
    const auto all = [](const StubMemory::OpenCall&) { return true; };
    for (const StubMemory::OpenCall& call : member.patched->memory().remove_calls(all)) {
      if (call.is_counted)
        functions_[call.function].counted_elsewhere += {.unpaired = 1, .outlasted = 1};
    }
  }
}

void PatchSet::use_histogram_set(uint32_t set) {
  const std::scoped_lock lock(mutex_);
  histogram_set_ = set;
  write_settings();
}

}  // namespace microflow
