#include "record/tail/thread_sampler.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "os/cpu_sampler.h"

namespace microflow {
namespace {

// Shares of the budget.
constexpr double kMostForAllWaits = 0.35;
constexpr double kMostForLongWaits = 0.7;
constexpr double kMostForCopies = 0.1;
// Without a budget, sampling is planned as if there were this one.
constexpr double kWideBudget = 0.2;
constexpr double kCopyCostNs = 5000;
constexpr size_t kCopiesKept = 32768;
constexpr size_t kCopiesArriving = 1024;

int64_t choose_period_ns(int64_t cost_ns, double share, size_t cpu_count) {
  // However many CPUs there are, the recorder unwinds no more than 8,000 stacks a second.
  const auto shortest_ns = std::max<int64_t>(kMillisecond, 125 * kMicrosecond * cpu_count);
  // An odd length keeps it out of step with anything that the program does at round times.
  return std::max<int64_t>(std::llround(static_cast<double>(cost_ns) / share), shortest_ns) + 37919;
}

std::optional<int> system_call_of(uint16_t number_plus_one) {
  return number_plus_one == 0 ? std::nullopt : std::optional(number_plus_one - 1);
}

}  // namespace

ThreadSampler::ThreadSampler(const BpfCollector& collector, ObjectCache& objects,
                             std::optional<double> budget, double timer_share)
    : collector_(collector),
      budget_(budget.value_or(kWideBudget)),
      sample_cost_ns_(std::llround(measure_sample_cost_ns())),
      period_ns_(choose_period_ns(sample_cost_ns_, timer_share * budget_,
                                  static_cast<size_t>(::sysconf(_SC_NPROCESSORS_ONLN)))),
      unwinder_(objects),
      ring_(collector.stack_events_fd(),
            [this](ByteView bytes) {
              on_event(bytes);
              return true;
            }),
      wait_costs_ns_(collector.cpu_count()) {
  bpf_test_run_opts run{.sz = sizeof run};
  if (bpf_prog_test_run_opts(collector.program_fd("on_recorder_start"), &run) != 0)
    fail_errno("cannot run a BPF program");
  shared(collector.sampling().sample_cost_ns) = sample_cost_ns_;
  shared(collector.sampling().copy_gap_ns) = std::llround(kCopyCostNs / (kMostForCopies * budget_));
  open_timers();
  set_running(true);
}

void ThreadSampler::open_timers() {
  perf_event_attr attributes{
      .type = PERF_TYPE_SOFTWARE, .size = sizeof attributes, .config = PERF_COUNT_SW_CPU_CLOCK};
  attributes.sample_period = period_ns_;
  attributes.disabled = attributes.exclude_idle = 1;
  for (size_t cpu = 0; cpu < collector_.cpu_count(); ++cpu) {
    UniqueFd timer = open_perf_event(attributes, -1, static_cast<int>(cpu));
    const bool is_offline = !timer && errno == ENODEV;
    if (is_offline) continue;
    if (!timer) fail_errno("cannot open a timer on CPU {}", cpu);
    if (!links_.emplace_back(bpf_link_create(collector_.program_fd("on_timer"), timer.get(),
                                             BPF_PERF_EVENT, nullptr)))
      fail_errno("cannot attach to the timer on CPU {}", cpu);
    timers_.push_back(std::move(timer));
  }
}

void ThreadSampler::set_running(bool is_running) {
  if (is_running) running_since_ns_ = checked_ns_ = monotonic_ns();
  shared(collector_.sampling().period_ns) = is_running ? period_ns_ : 0;
  shared(collector_.sampling().follows_waits) = is_running ? wait_following_ : MF_NO_WAITS;
  for (const UniqueFd& timer : timers_)
    ::ioctl(timer.get(), is_running ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void ThreadSampler::read() {
  ring_.read();
  if (monotonic_ns() - checked_ns_ >= 2 * kSecond) check_cost_of_waits();
}

void ThreadSampler::check_cost_of_waits() {
  const int64_t now_ns = monotonic_ns();
  const auto elapsed_ns = static_cast<double>(now_ns - std::exchange(checked_ns_, now_ns));
  uint64_t most_ns = 0;
  for (size_t cpu = 0; cpu < wait_costs_ns_.size(); ++cpu) {
    const uint64_t total_ns = shared(collector_.sampled_cpus()[cpu].wait_cost_ns);
    most_ns = std::max(most_ns, total_ns - std::exchange(wait_costs_ns_[cpu], total_ns));
  }
  const bool follows_all = wait_following_ == MF_ALL_WAITS;
  const double share = follows_all ? kMostForAllWaits : kMostForLongWaits;
  if (static_cast<double>(most_ns) <= share * budget_ * elapsed_ns) return;
  wait_following_ = follows_all ? MF_LONG_WAITS : MF_NO_WAITS;
  shared(collector_.sampling().follows_waits) = wait_following_;
}

void ThreadSampler::on_event(ByteView bytes) {
  const auto header = load<mf_stack_event>(bytes).value();
  if (header.type == MF_STACK_COPY) return on_copy(load<mf_stack_copy>(bytes).value());
  if (header.type == MF_THREAD_TIME) return on_time(load<mf_thread_time>(bytes).value());
  if (header.type == MF_SLOW_CALL) return slow_calls_.push_back(load<mf_slow_call>(bytes).value());
  // A copy that did not fit in the ring buffer never ends.
  if (pages_.size() > kCopiesArriving) pages_.erase(pages_.begin());
  const Address address(load<uint64_t>(bytes, offsetof(mf_stack_page, address)).value());
  auto& [start, copied] = pages_.try_emplace(header.stack, address, Bytes()).first->second;
  const ByteView page = bytes.last(kPageSize);
  copied.resize(std::min<uint64_t>(address - start, MF_MOST_STACK_PAGES * kPageSize));
  copied.insert(copied.end(), page.begin(), page.end());
}

void ThreadSampler::on_copy(const mf_stack_copy& event) {
  const auto [address, bytes] = std::move(pages_[event.header.stack]);
  pages_.erase(event.header.stack);
  const auto process = static_cast<pid_t>(event.process);
  const std::span kernel(event.kernel, std::max(event.kernel_bytes, 0) / kWord);
  if (copies_.size() >= kCopiesKept) copies_.erase(copies_.begin());
  copies_[event.header.stack] = std::make_shared<SampledStack>(SampledStack{
      process,
      unwinder_.unwind({process, Address(event.ip), event.sp, event.bp, address, bytes}),
      {kernel.begin(), kernel.end()}});
}

void ThreadSampler::on_time(const mf_thread_time& event) {
  const auto duration_ns = static_cast<int64_t>(event.duration_ns);
  const ThreadTime time{static_cast<pid_t>(event.thread),
                        static_cast<int64_t>(event.start_ns),
                        duration_ns,
                        std::max(duration_ns, period_ns_),
                        static_cast<Cause>(event.cause % MF_CAUSES),
                        system_call_of(event.system_call),
                        event.party,
                        stack_of(event.header.stack),
                        event.calls,
                        event.is_watched != 0};
  if (time.is_timer()) copies_.erase(event.header.stack);
  // A wait that began before a pause may have ended in it.
  if (time.start_ns >= running_since_ns_) times_.push_back(time);
}

std::shared_ptr<const SampledStack> ThreadSampler::stack_of(uint32_t copy) const {
  static const auto kUnknown = std::make_shared<const SampledStack>();
  const auto found = copies_.find(copy);
  return found == copies_.end() ? kUnknown : found->second;
}

ThreadTime ThreadSampler::time_of(const mf_span& span) const {
  const auto duration_ns = static_cast<int64_t>(span.duration_ns);
  return {.start_ns = static_cast<int64_t>(span.start_ns),
          .duration_ns = duration_ns,
          .weight_ns = duration_ns,
          .cause = static_cast<Cause>(span.cause % MF_CAUSES),
          .system_call = system_call_of(span.system_call),
          .party = span.party,
          .stack = stack_of(span.stack)};
}

}  // namespace microflow
