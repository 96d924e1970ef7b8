#include "record/tail/stack_accountant.h"

#include <algorithm>

#include "os/system_call.h"
#include "record/tail/breakdown.h"
#include "recording/tail_store.h"

namespace microflow {
namespace {

// A run of samples is harder to find where a period's end cuts it, but a kill loses the period.
constexpr int64_t kSettlePeriodNs = 4 * kSecond;
constexpr int64_t kContinuousSettlePeriodNs = kSecond;
// A sample waits this long for the end of the call that it is in.
constexpr int64_t kSettleDelayNs = kSecond;
// Slow calls can be late, since they queue for their shadow runs.
constexpr int64_t kHistoryNs = 5 * kSecond;

int batch_at(int64_t time_ns) {
  return static_cast<int>(time_ns / (50 * kMillisecond) % kBatchCount);
}

// Why a thread is in the kernel without a system call. Nothing if it is for one of our probes.
std::optional<Cause> cause_of_trap(const SampledStack& stack, KernelSymbols& kernel) {
  for (const uint64_t address : stack.kernel) {
    const auto has = [name = kernel.function_at(address)](std::string_view part) {
      return name.find(part) != std::string_view::npos;
    };
    if (has("page_fault")) return Cause::kPageFault;
    if (has("uprobe") || has("int3") || has("exc_debug") || has("bpf_prog_")) return std::nullopt;
  }
  return Cause::kInterrupt;
}

}  // namespace

StackAccountant::StackAccountant(const BpfCollector& collector,
                                 const std::vector<FunctionPlan>& plans, ThreadSampler& sampler,
                                 Sink& sink, const RecordOptions& options)
    : collector_(collector),
      plans_(plans),
      sampler_(sampler),
      sink_(sink),
      options_(options),
      stalls_(sampler.period_ns()),
      sites_(plans),
      marked_since_ns_(plans.size(), INT64_MAX) {}

int64_t StackAccountant::threshold_ns(size_t function) const {
  return static_cast<int64_t>(shared(collector_.function(function).tail_threshold_ns).load());
}

// Until a quantile is known, a call is kept for being the slowest so far. So is a stall.
bool StackAccountant::is_slow(size_t function, int64_t duration_ns) const {
  const auto slowest_ns =
      static_cast<int64_t>(shared(collector_.function(function).tail_record_ns).load());
  const int64_t least_ns = threshold_ns(function) != 0 ? threshold_ns(function) : slowest_ns;
  return least_ns != 0 && duration_ns >= least_ns;
}

void StackAccountant::read_sampler() {
  sampler_.read();
  for (const ThreadTime& time : sampler_.take_times())
    threads_[time.thread].times.push_back({time, sites_.find_in(time.stack->user)});
  for (const mf_slow_call& call : sampler_.take_slow_calls())
    threads_[static_cast<pid_t>(call.thread)].slow_calls.push_back(call);
}

void StackAccountant::tick(int64_t run_began_ns) {
  read_sampler();
  const int64_t now_ns = monotonic_ns();
  for (size_t function = 0; function < plans_.size(); ++function) {
    if (threshold_ns(function) != 0)
      marked_since_ns_[function] = std::min(marked_since_ns_[function], now_ns);
  }
  const int64_t period_ns = options_.is_continuous ? kContinuousSettlePeriodNs : kSettlePeriodNs;
  if (now_ns - kSettleDelayNs - settled_ns_ >= period_ns)
    settle(now_ns - kSettleDelayNs, run_began_ns);
}

void StackAccountant::finish(int64_t run_began_ns) {
  read_sampler();
  settle(monotonic_ns(), run_began_ns);
}

void StackAccountant::settle(int64_t until_ns, int64_t run_began_ns) {
  for (auto& [thread, history] : threads_) {
    std::vector<KeptTime*> times;
    while (history.settled < history.times.size() &&
           history.times[history.settled].end_ns() < until_ns)
      times.push_back(&history.times[history.settled++]);
    // A stall cannot be told to be in a call that --when selects, so then there are none.
    if (options_.when.empty()) mark_stalls(times, history.runs);
    for (size_t index = 0; index < times.size(); ++index)
      account_for(*times[index], index > 0 ? times[index - 1] : nullptr, history);
  }
  std::erase_if(calls_, [&](const TimedCall& call) {
    if (call.end_ns < until_ns) account_for(call);
    return call.end_ns < until_ns;
  });
  for (auto& [thread, history] : threads_) {
    for (; history.settled > 0 && history.times.front().end_ns() < until_ns - kHistoryNs;
         --history.settled)
      history.times.pop_front();
    std::erase_if(history.slow_calls, [&](const mf_slow_call& call) {
      return static_cast<int64_t>(call.end_ns) < until_ns;
    });
  }
  std::erase_if(threads_, [](const auto& each) {
    return each.second.times.empty() && each.second.slow_calls.empty();
  });
  std::map<size_t, StackTimes> stacks = frames_.take_new_frames();
  for (auto& [function, times] : std::exchange(added_, {})) stacks[function].times = times;
  for (auto& [function, stall] : stalls_.take_changed()) {
    stall.start_ns -= run_began_ns;
    stacks[function].stalls.push_back(std::move(stall));
  }
  for (auto& [function, each] : stacks) {
    sink_.post([id = plans_[function].function.id, added = std::move(each),
                most = options_.tails.max_tails](RecordingWriter& writer) {
      store_stack_times(writer.database(), id, added);
      if (!added.stalls.empty()) keep_longest_stalls(writer.database(), id, most);
    });
  }
  settled_ns_ = until_ns;
}

void StackAccountant::mark_stalls(std::span<KeptTime* const> times, RunFinder& finder) {
  const auto mark = [&](KeptTime& time, int64_t duration_ns, size_t depth, StallMark stall) {
    for (const auto& [function, root] : time.roots) {
      // A patched function's calls are nearly all timed, and its stubs cannot refute a run.
      if (root <= depth && !plans_[function].is_patched() && is_slow(function, duration_ns))
        time.stalls[function] = stall;
    }
  };
  std::vector<size_t> positions;  // of the samples among the times
  std::vector<RunSample> samples;
  for (size_t position = 0; position < times.size(); ++position) {
    KeptTime& time = *times[position];
    if (time.duration_ns >= sampler_.period_ns())
      mark(time, time.duration_ns, SIZE_MAX, {++stalls_marked_});
    // A wait for a CPU often follows a wait at the same place, so it is no independent sample.
    if (!time.is_timer() && (time.cause != Cause::kBlocked || time.stack->user.empty())) continue;
    positions.push_back(position);
    RunSample& sample = samples.emplace_back(RunSample{{}, time.calls});
    for (const CodeSite* site : time.stack->user)
      sample.path.push_back(reinterpret_cast<uint64_t>(site->object.get()) << 20 ^ site->function);
  }
  for (const SampleRun& run : finder.find(samples)) {
    const size_t first = positions[run.first];
    const size_t last = positions[run.first + run.count - 1];
    const int64_t duration_ns = times[last]->end_ns() - times[first]->start_ns;
    const StallMark stall{++stalls_marked_, run.first == 0,
                          run.first + run.count == samples.size()};
    for (KeptTime* time : times.subspan(first, last - first + 1))
      mark(*time, duration_ns, run.depth, stall);
  }
}

std::optional<StackTime> StackAccountant::describe(size_t function, const ThreadTime& time,
                                                   Evidence evidence) {
  const std::optional cause = time.is_timer() && time.cause == Cause::kInterrupt
                                  ? cause_of_trap(*time.stack, frames_.kernel())
                                  : time.cause;
  if (!cause || is_recorder(time.party) || time.system_call == MF_URETPROBE_SYSTEM_CALL ||
      time.system_call == MF_UPROBE_SYSTEM_CALL)
    return std::nullopt;
  // A system call that sends a packet also does the network's softirqs for it.
  const bool names_call =
      time.system_call && (cause == Cause::kSyscall || cause == Cause::kBlocked ||
                           (cause == Cause::kInterrupt && is_network(time.party)));
  const std::map<size_t, size_t> roots = sites_.find_in(time.stack->user);
  const auto root = roots.find(function);
  return StackTime{
      .evidence = evidence,
      .batch = batch_at(time.start_ns),
      .cause = *cause,
      .system_call = names_call ? system_call_name(*time.system_call) : "",
      .party = party_name(time.party),
      .frame = root == roots.end() ? 0 : frames_.add(function, *time.stack, root->second),
      .duration_ns = time.weight_ns};
}

void StackAccountant::account_for(const KeptTime& time, const KeptTime* before,
                                  const ThreadHistory& history) {
  const auto is_in_slow_call = [&](size_t function) {
    // A thread's calls are in the order of their ends.
    const auto start_ns = static_cast<uint64_t>(time.start_ns);
    const auto next = std::find_if(
        std::ranges::lower_bound(history.slow_calls, start_ns, {}, &mf_slow_call::end_ns),
        history.slow_calls.end(), [&](const auto& call) { return call.function == function; });
    return next != history.slow_calls.end() && next->start_ns <= start_ns;
  };
  for (const auto& [function, root] : time.roots) {
    const bool is_stall = time.stalls.contains(function);
    if (!is_stall && (!time.is_watched || time.start_ns < marked_since_ns_[function] ||
                      is_in_slow_call(function)))
      continue;
    auto part = describe(function, time, is_stall ? Evidence::kStall : Evidence::kTypical);
    if (!part || part->frame == 0) continue;
    const bool goes_on = before != nullptr && before->stalls.contains(function) &&
                         time.start_ns - before->end_ns() < 4 * sampler_.period_ns();
    part->count = is_stall && !goes_on ? 1 : 0;
    if (is_stall) {
      stalls_.add({function, time.thread}, time.stalls.at(function), time.start_ns, time.end_ns(),
                  *part);
    }
    added_[function].push_back(std::move(*part));
  }
}

void StackAccountant::account_for(const TimedCall& call) {
  std::vector<const KeptTime*> during;
  int64_t stalled_ns = 0;
  const std::deque<KeptTime>& times = threads_[call.thread].times;
  for (auto time = std::ranges::lower_bound(times, call.start_ns, {}, &KeptTime::start_ns);
       time != times.end() && time->start_ns < call.end_ns; ++time) {
    during.push_back(&*time);
    stalled_ns += time->stalls.contains(call.function) ? time->weight_ns : 0;
  }
  std::vector<StackTime>& parts = added_[call.function];
  const size_t first = parts.size();
  // An empty part says that the call has been accounted for.
  parts.push_back({});
  std::map<Cause, int64_t> left_ns;
  if (2 * stalled_ns < call.tail.latency_ns()) {
    for (const CauseShare& share : call.tail.causes) left_ns[share.cause] = share.duration_ns;
  }
  for (const mf_span& span : call.spans) {
    const ThreadTime time = sampler_.time_of(span);
    const int64_t ns = std::min(time.duration_ns, left_ns[time.cause]);
    left_ns[time.cause] -= ns;
    const bool is_stall = std::ranges::any_of(during, [&](const KeptTime* each) {
      const int64_t middle_ns = time.start_ns + time.duration_ns / 2;
      return each->stalls.contains(call.function) && each->start_ns <= middle_ns &&
             middle_ns < each->end_ns();
    });
    if (ns == 0 || is_stall) continue;
    if (const auto part = describe(call.function, time, Evidence::kSlowCall))
      parts.emplace_back(*part).duration_ns = ns;
  }
  account_for_cpu_time(call, std::exchange(left_ns[Cause::kOnCpu], 0), during);
  for (const auto& [cause, ns] : left_ns) {
    if (ns > 0) parts.push_back({.cause = cause, .duration_ns = ns});
  }
  for (StackTime& part : std::span(parts).subspan(first)) {
    part.evidence = Evidence::kSlowCall;
    part.call = call.tail.call;
    part.batch = batch_at(call.start_ns);
  }
}

void StackAccountant::account_for_cpu_time(const TimedCall& call, int64_t cpu_ns,
                                           const std::vector<const KeptTime*>& during) {
  if (cpu_ns == 0) return;
  std::vector<StackTime>& parts = added_[call.function];
  std::vector<const KeptTime*> samples;
  std::ranges::copy_if(during, std::back_inserter(samples),
                       [](const KeptTime* time) { return time->cause == Cause::kOnCpu; });
  // The kernel cannot see a hypervisor take the CPU away, but then the timer misses its turns.
  const int64_t most_ns = 2 * (std::ssize(samples) + 1) * sampler_.period_ns();
  if (cpu_ns > most_ns && call.start_ns > settled_ns_ - kHistoryNs) {
    parts.push_back({.party = std::string(kNoTimer), .duration_ns = cpu_ns});
    return;
  }
  if (samples.empty()) parts.push_back({.duration_ns = cpu_ns});
  for (const KeptTime* sample : samples) {
    auto part = describe(call.function, *sample, Evidence::kSlowCall);
    if (!part || sample->stalls.contains(call.function)) continue;
    part->duration_ns = cpu_ns / std::ssize(samples);
    part->count = 1;
    parts.push_back(std::move(*part));
  }
}

}  // namespace microflow
