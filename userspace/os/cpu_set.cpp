#include "os/cpu_set.h"

#include <sched.h>
#include <sys/resource.h>

#include <array>
#include <cstdint>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

// The kernel's own limit on x86-64; cpu_set_t stops at 1,024.
constexpr int kMaxCpus = 8192;
using CpuBits = std::array<uint64_t, kMaxCpus / 64>;

cpu_set_t* as_cpu_set(CpuBits& bits) { return reinterpret_cast<cpu_set_t*>(bits.data()); }

}  // namespace

CpuSet parse_cpu_list(std::string_view text) {
  CpuSet cpus;
  for (const std::string_view item : split(trim(text), ',')) {
    const auto bounds = split(item, '-');
    const auto first = parse_unsigned(bounds.front());
    const auto last = parse_unsigned(bounds.back());
    if (bounds.size() > 2 || !first || !last || *first > *last || *last >= kMaxCpus) {
      fail("'{}' is not a list of CPUs such as 0,2-3", text);
    }
    for (uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.insert(static_cast<int>(cpu));
  }
  return cpus;
}

CpuSet allowed_cpus() {
  CpuBits bits{};
  if (::sched_getaffinity(0, sizeof bits, as_cpu_set(bits)) != 0) {
    fail_errno("cannot read the CPU affinity");
  }
  CpuSet cpus;
  for (size_t word = 0; word < bits.size(); ++word) {
    for (uint64_t rest = bits[word]; rest != 0; rest &= rest - 1) {
      cpus.insert(static_cast<int>(word * 64) + __builtin_ctzll(rest));
    }
  }
  return cpus;
}

bool try_set_affinity(pid_t thread, const CpuSet& cpus) {
  CpuBits bits{};
  for (const int cpu : cpus) {
    if (cpu >= 0 && cpu < kMaxCpus) bits[cpu / 64] |= uint64_t{1} << (cpu % 64);
  }
  return ::sched_setaffinity(thread, sizeof bits, as_cpu_set(bits)) == 0;
}

bool try_run_at_real_time_priority() {
  const sched_param lowest{.sched_priority = 1};
  return ::sched_setscheduler(0, SCHED_FIFO, &lowest) == 0;
}

ScopedUrgency::ScopedUrgency() : before_(::getpriority(PRIO_PROCESS, 0)) {
  const sched_param no_priority{};
  ::sched_setscheduler(0, SCHED_OTHER, &no_priority);
  ::setpriority(PRIO_PROCESS, 0, PRIO_MIN);
}

ScopedUrgency::~ScopedUrgency() { ::setpriority(PRIO_PROCESS, 0, before_); }

ScopedPin::ScopedPin(int cpu) : before_(allowed_cpus()), pinned_(try_set_affinity(0, {cpu})) {}

}  // namespace microflow
