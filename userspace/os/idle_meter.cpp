#include "os/idle_meter.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

namespace microflow {
namespace {

// /proc/stat counts in steps of 10 ms.
constexpr int64_t kIdlePeriodNs = 250 * kMillisecond;
// On a large host the file is slow to read. That takes at most 1/kTimePerReading of a CPU.
constexpr int64_t kTimePerReading = 500;

std::map<int, int64_t> read_idle_times() {
  const std::string text = try_read_text("/proc/stat").value_or("");
  const int64_t tick_ns = kSecond / ::sysconf(_SC_CLK_TCK);
  std::map<int, int64_t> times;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("cpu")) break;
    const std::vector<std::string_view> fields = split(line, ' ');
    const auto cpu = parse_unsigned(fields.front().substr(3));
    if (!cpu || fields.size() < 6) continue;
    // Idle, and idle while some task waits for a disk.
    const uint64_t ticks =
        parse_unsigned(fields[4]).value_or(0) + parse_unsigned(fields[5]).value_or(0);
    times[static_cast<int>(*cpu)] = static_cast<int64_t>(ticks) * tick_ns;
  }
  return times;
}

}  // namespace

bool has_idle_cpu(const CpuSet& cpus) {
  std::map<int, int64_t> before = read_idle_times();
  sleep_ns(50 * kMillisecond);
  return std::ranges::any_of(read_idle_times(), [&](const auto& now) {
    return cpus.contains(now.first) && now.second - before[now.first] >= 40 * kMillisecond;
  });
}

IdleMeter::IdleMeter()
    : idle_ns_(read_idle_times()), read_ns_(monotonic_ns()), due_ns_(read_ns_ + kIdlePeriodNs) {}

std::optional<std::map<int, double>> IdleMeter::take_shares() {
  const int64_t now_ns = monotonic_ns();
  if (now_ns < due_ns_) return std::nullopt;
  const int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  const auto elapsed_ns = static_cast<double>(now_ns - std::exchange(read_ns_, now_ns));
  std::map<int, double> shares;
  for (const auto& [cpu, idle_ns] : read_idle_times())
    shares[cpu] = std::min(
        1.0, static_cast<double>(idle_ns - std::exchange(idle_ns_[cpu], idle_ns)) / elapsed_ns);
  due_ns_ = now_ns + std::max(kIdlePeriodNs,
                              kTimePerReading * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns));
  return shares;
}

}  // namespace microflow
