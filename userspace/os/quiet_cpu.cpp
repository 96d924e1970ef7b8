#include "os/quiet_cpu.h"

#include <fmt/core.h>
#include <sched.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "os/cpu_set.h"

namespace microflow {
namespace {

constexpr double kBusyShare = 0.1;
constexpr uint64_t kLeastTicks = 10;

CpuSet listed_in(const std::string& name) {
  const std::string text = try_read_text("/sys/devices/system/cpu/" + name).value_or("");
  return trim(text).empty() ? CpuSet() : parse_cpu_list(trim(text));
}

}  // namespace

int choose_quiet_cpu() {
  // Isolated CPUs are not in the default affinity mask, so the only test is to try pinning to one.
  for (const int cpu : listed_in("isolated")) {
    if (ScopedPin(cpu).pinned()) return cpu;
  }
  return ::sched_getcpu();
}

SiblingWatch::SiblingWatch(int cpu) : cpu_(cpu) {
  for (const int sibling : listed_in(fmt::format("cpu{}/topology/thread_siblings_list", cpu))) {
    if (sibling != cpu) siblings_[sibling] = times_of(sibling);
  }
}

SiblingWatch::Times SiblingWatch::times_of(int cpu) {
  constexpr size_t kIdle = 4;
  constexpr size_t kWaiting = 5;
  constexpr size_t kStolen = 8;
  const std::string text = try_read_text("/proc/stat").value_or("");
  Times times;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    for (size_t index = 1;
         fields[0] == fmt::format("cpu{}", cpu) && index < std::min(fields.size(), kStolen);
         ++index) {
      const uint64_t ticks = parse_unsigned(fields[index]).value_or(0);
      times.total += ticks;
      times.busy += index == kIdle || index == kWaiting ? 0 : ticks;
    }
  }
  return times;
}

std::vector<std::string> SiblingWatch::warnings() const {
  std::vector<std::string> warnings;
  for (const auto& [sibling, before] : siblings_) {
    const Times now = times_of(sibling);
    if (now.total < before.total + kLeastTicks) continue;
    const double share =
        static_cast<double>(now.busy - before.busy) / static_cast<double>(now.total - before.total);
    if (share < kBusyShare) continue;
    warnings.push_back(fmt::format(
        "CPU {} shares a core with CPU {} and was busy {} of the time; choose another with -C",
        sibling, cpu_, format_percentage(share)));
  }
  return warnings;
}

}  // namespace microflow
