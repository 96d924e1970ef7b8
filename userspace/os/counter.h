// Names and opens the kernel's hardware and software event counters. All count in user mode only.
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
  std::string name;  // as perf spells it
  uint32_t type = 0;
  uint64_t config = 0;
  double scale = 1;  // the factor by which raw counts are multiplied

  bool is_hardware() const { return type != PERF_TYPE_SOFTWARE; }
  perf_event_attr attributes() const;
};

using CounterEvents = std::vector<CounterEvent>;
// The counts for one call, by event name.
using EventCounts = std::map<std::string, double>;

// Parses a list such as "cycles,branch-misses,r01c2", or "none".
CounterEvents parse_counter_events(std::string_view text);

// Looks up an event that a PMU lists in sysfs. `pmu` is the PMU's directory.
std::optional<CounterEvent> find_pmu_event(const std::string& pmu, const std::string& name);

inline constexpr const char* kPmuDevices = "/sys/bus/event_source/devices/";

// The directory of the PMU that counts on `cpu`. A hybrid CPU has one for each kind of core.
std::string pmu_of(int cpu, const std::string& devices = kPmuDevices);

// Returns `attributes` changed to select the PMU of `cpu`. Without that, a hybrid CPU counts
// generic and raw events on its performance cores only.
perf_event_attr addressed_to(int cpu, perf_event_attr attributes,
                             const std::string& devices = kPmuDevices);

// Calls perf_event_open(2). On failure it returns a closed descriptor and sets errno. If `cpu` is
// -1, a hardware event counts on the kind of core that the caller is running on.
UniqueFd open_perf_event(const perf_event_attr& attributes, pid_t pid, int cpu, int group_fd = -1);

// Why perf_event_open(2) has answered EACCES or EPERM, and what to do about it.
std::string why_perf_events_are_refused();
// Explains why opening `event` failed with the errno value `error`.
std::string why_not_countable(const CounterEvent& event, int error);
// Why no hardware event can be counted here, if none can.
std::optional<std::string> why_no_pmu();

inline constexpr const char* kCounterStuck = "the counter opens, but does not count";

}  // namespace microflow
