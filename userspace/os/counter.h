// The kernel's event counters, hardware and software. All count in user mode only.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace microflow {

struct CounterEvent {
  std::string name;  // as perf has it
  uint32_t type = 0;
  uint64_t config = 0;
  double scale = 1;  // what one count stands for

  bool is_hardware() const { return type != PERF_TYPE_SOFTWARE; }
  perf_event_attr attributes() const;
};

using CounterEvents = std::vector<CounterEvent>;
// For one call, by the event's name.
using EventCounts = std::map<std::string, double>;

// "cycles,branch-misses,r01c2", or "none".
CounterEvents parse_counter_events(std::string_view text);

// One that a PMU lists in sysfs, if it does. `pmu` is that PMU's directory.
std::optional<CounterEvent> find_pmu_event(const std::string& pmu, const std::string& name);

// perf_event_open(2). Not open on failure, with errno set.
UniqueFd open_perf_event(const perf_event_attr& attributes, pid_t pid, int cpu, int group_fd = -1);

// Why `event` did not open, from that errno.
std::string why_not_countable(const CounterEvent& event, int error);
// Why no hardware event can be counted here, if none can.
std::optional<std::string> why_no_pmu();

inline constexpr const char* kCounterStuck = "the counter opens, but does not count";

}  // namespace microflow
