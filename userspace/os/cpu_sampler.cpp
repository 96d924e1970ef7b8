#include "os/cpu_sampler.h"

#include <asm/perf_regs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/clock.h"
#include "base/error.h"
#include "os/counter.h"
#include "os/cpu_set.h"

namespace microflow {
namespace {

constexpr uint64_t kSampledStackBytes = 16 << 10;

// What the attributes ask for, up to the stack's bytes. Those are followed by the number of valid
// ones, and by the weight.
struct SampleRecord {
  perf_event_header header;
  uint64_t exact_instruction;
  uint32_t process;
  uint32_t thread;
  uint64_t time_ns;
  uint64_t register_abi;
  uint64_t rbp;
  uint64_t rsp;
  uint64_t rip;
  uint64_t stack_size;
};

perf_event_attr sampling_attributes(const CounterEvent& event, uint64_t period) {
  perf_event_attr attributes{.type = event.type, .size = sizeof attributes, .config = event.config};
  attributes.sample_period = period;
  attributes.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                           PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT;
  attributes.sample_regs_user = 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;
  attributes.sample_stack_user = kSampledStackBytes;
  attributes.exclude_kernel = attributes.use_clockid = attributes.watermark = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  // Nobody waits on the ring, and a wake-up would be another interrupt.
  attributes.wakeup_watermark = UINT32_MAX;
  return attributes;
}

UniqueFd open_timer(int cpu, int64_t period_ns) {
  const CounterEvent timer{"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK};
  UniqueFd event = open_perf_event(sampling_attributes(timer, period_ns), -1, cpu);
  if (!event && (errno == EACCES || errno == EPERM)) fail("{}", why_perf_events_are_refused());
  if (!event) fail_errno("cannot open a timer on CPU {}", cpu);
  return event;
}

}  // namespace

CpuSampler::CpuSampler(int cpu, int64_t period_ns, int64_t shortest_ns)
    : CpuSampler({}, open_timer(cpu, period_ns), shortest_ns) {}

CpuSampler::CpuSampler(UniqueFd leader, UniqueFd event, int64_t shortest_ns)
    : leader_(std::move(leader)),
      event_(std::move(event)),
      ring_size_(std::bit_ceil(kSampledStackBytes * (4 + 40 * kMillisecond / shortest_ns))),
      ring_(event_.get(), kPageSize + ring_size_, PROT_READ | PROT_WRITE) {}

std::optional<CpuSampler> CpuSampler::of_slow_loads(int cpu, int64_t period_ns) {
  constexpr uint64_t kLeastCycles = 60;
  // The CPU follows one load at a time, so a fixed number of them bounds the rate of samples. A
  // frequency would not, since the kernel adapts to a burst only at its next tick.
  constexpr int64_t kShortestLoadNs = 12;
  const auto loads = find_pmu_event(pmu_of(cpu), "mem-loads");
  if (!loads) return std::nullopt;
  perf_event_attr attributes = sampling_attributes(*loads, period_ns / kShortestLoadNs | 1);
  // Since Sapphire Rapids, the event must be in a group that this one leads.
  UniqueFd leader;
  if (const auto auxiliary = find_pmu_event(pmu_of(cpu), "mem-loads-aux")) {
    perf_event_attr leading = auxiliary->attributes();
    leading.use_clockid = 1;
    leading.clockid = attributes.clockid;
    leader = open_perf_event(leading, -1, cpu);
  }
  attributes.config1 = kLeastCycles;
  attributes.precise_ip = 2;
  attributes.disabled = 1;
  UniqueFd event = open_perf_event(attributes, -1, cpu, leader.get());
  if (!event) return std::nullopt;
  return CpuSampler(std::move(leader), std::move(event), period_ns);
}

void CpuSampler::set_enabled(bool is_enabled) const {
  ::ioctl(event_.get(), is_enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void CpuSampler::set_period(int64_t period_ns) const {
  ::ioctl(event_.get(), PERF_EVENT_IOC_PERIOD, &period_ns);
}

void CpuSampler::drain(const std::function<void(const StackSample&)>& on_sample) {
  auto& control = *ring_.as<perf_event_mmap_page>();
  const ByteView ring(ring_.as<uint8_t>() + kPageSize, ring_size_);
  const uint64_t head = std::atomic_ref(control.data_head).load(std::memory_order_acquire);
  for (uint64_t tail = control.data_tail; tail < head;) {
    ByteView bytes = ring.subspan(tail % ring_size_);
    const auto header = load<perf_event_header>(bytes).value();
    tail += header.size;
    if (header.type != PERF_RECORD_SAMPLE) continue;
    if (bytes.size() < header.size) {
      record_.assign(bytes.begin(), bytes.end());
      const ByteView rest = ring.first(header.size - bytes.size());
      record_.insert(record_.end(), rest.begin(), rest.end());
      bytes = record_;
    }
    bytes = bytes.first(header.size);
    const auto record = load<SampleRecord>(bytes);
    if (!record || record->register_abi != PERF_SAMPLE_REGS_ABI_64) continue;
    const auto valid = load<uint64_t>(bytes, sizeof *record + record->stack_size);
    if (!valid || *valid > record->stack_size) continue;
    on_sample({static_cast<pid_t>(record->process), static_cast<int64_t>(record->time_ns),
               Address(record->rip), Address(record->rsp), record->rbp,
               bytes.subspan(sizeof *record, *valid), Address(record->exact_instruction),
               load<uint64_t>(bytes, sizeof *record + record->stack_size + kWord).value_or(0)});
  }
  std::atomic_ref(control.data_tail).store(head, std::memory_order_release);
}

double measure_sample_cost_ns() {
  constexpr int64_t kPeriodNs = 200 * kMicrosecond;
  constexpr int kSamples = 15;
  const int cpu = ::sched_getcpu();
  const ScopedPin pin(cpu);
  const CpuSampler sampler(cpu, kPeriodNs, 2 * kMillisecond);
  // The longest gap between two readings of the clock in each period is the interrupt.
  std::vector<double> gaps(kSamples);
  for (double& longest : gaps) {
    for (int64_t last = monotonic_ns(), end = last + kPeriodNs; last < end;) {
      const int64_t now = monotonic_ns();
      longest = std::max(longest, static_cast<double>(now - std::exchange(last, now)));
    }
  }
  std::ranges::sort(gaps);
  return gaps[kSamples / 2];
}

}  // namespace microflow
