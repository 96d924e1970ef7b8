#include "os/counter.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "os/capability.h"
#include "os/cpu_set.h"

namespace microflow {
namespace {

constexpr size_t kMostCounterEvents = 32;

struct NamedEvent {
  const char* name;
  uint32_t type;
  uint64_t config;
};

constexpr uint64_t read_misses(perf_hw_cache_id cache) {
  return cache | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
}

constexpr std::array<NamedEvent, 13> kNamedEvents = {{
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"L1-dcache-load-misses", PERF_TYPE_HW_CACHE, read_misses(PERF_COUNT_HW_CACHE_L1D)},
    {"L1-icache-load-misses", PERF_TYPE_HW_CACHE, read_misses(PERF_COUNT_HW_CACHE_L1I)},
    {"LLC-load-misses", PERF_TYPE_HW_CACHE, read_misses(PERF_COUNT_HW_CACHE_LL)},
    {"dTLB-load-misses", PERF_TYPE_HW_CACHE, read_misses(PERF_COUNT_HW_CACHE_DTLB)},
    {"iTLB-load-misses", PERF_TYPE_HW_CACHE, read_misses(PERF_COUNT_HW_CACHE_ITLB)},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
}};

CounterEvent parse_counter_event(std::string_view name) {
  std::vector<std::string> names;
  for (const NamedEvent& each : kNamedEvents) {
    if (name == each.name) return {each.name, each.type, each.config};
    names.emplace_back(each.name);
  }
  if (const auto raw = name.starts_with('r') ? parse_unsigned(name.substr(1), 16) : std::nullopt)
    return {std::string(name), PERF_TYPE_RAW, *raw};
  fail("'{}' is not an event; those are {}, and raw ones such as r01c2", name, join(names, ", "));
}

std::string pmu_file(const std::string& pmu, std::string_view name) {
  return std::string(trim(try_read_text(fmt::format("{}/{}", pmu, name)).value_or("")));
}

// Spreads a value over the bits that a format such as "config:0-7,32-35" names.
std::optional<uint64_t> place_in_config(std::string_view format, uint64_t value) {
  constexpr std::string_view kField = "config:";
  if (!format.starts_with(kField)) return std::nullopt;
  uint64_t config = 0;
  for (const std::string_view range : split(format.substr(kField.size()), ',')) {
    const std::vector<std::string_view> ends = split(range, '-');
    const auto first = parse_unsigned(ends.front());
    const auto last = parse_unsigned(ends.back());
    if (!first || !last || *last > 63) return std::nullopt;
    for (uint64_t bit = *first; bit <= *last; ++bit, value >>= 1) config |= (value & 1) << bit;
  }
  return config;
}

}  // namespace

perf_event_attr CounterEvent::attributes() const {
  perf_event_attr result{};
  result.size = sizeof result;
  result.type = type;
  result.config = config;
  result.exclude_kernel = 1;
  result.exclude_hv = 1;
  return result;
}

CounterEvents parse_counter_events(std::string_view text) {
  CounterEvents events;
  if (text == "none") return events;
  for (const std::string_view name : split(text, ',')) {
    if (std::ranges::count(events, trim(name), &CounterEvent::name) == 0)
      events.push_back(parse_counter_event(trim(name)));
    if (events.size() > kMostCounterEvents)
      fail("it names more than {} events", kMostCounterEvents);
  }
  return events;
}

std::optional<CounterEvent> find_pmu_event(const std::string& pmu, const std::string& name) {
  const auto type = parse_unsigned(pmu_file(pmu, "type"));
  const std::string terms = pmu_file(pmu, "events/" + name);
  if (!type || terms.empty()) return std::nullopt;
  CounterEvent event{name, static_cast<uint32_t>(*type)};
  for (const std::string_view term : split(terms, ',')) {
    const std::vector<std::string_view> parts = split(term, '=');
    // The threshold of a load-latency event is not part of `config`, and its user chooses it.
    if (parts[0] == "ldlat") continue;
    const std::string_view text = parts.size() > 1 ? parts[1] : "1";
    const auto value =
        text.starts_with("0x") ? parse_unsigned(text.substr(2), 16) : parse_unsigned(text);
    const auto bits =
        value ? place_in_config(pmu_file(pmu, fmt::format("format/{}", parts[0])), *value)
              : std::nullopt;
    if (!bits) return std::nullopt;
    event.config |= *bits;
  }
  if (const auto scale = parse_unsigned(pmu_file(pmu, fmt::format("events/{}.scale", name))))
    event.scale = static_cast<double>(*scale);
  return event;
}

std::string pmu_of(int cpu, const std::string& devices) {
  for (const char* kind : {"cpu_core", "cpu_atom", "cpu_lowpower"}) {
    const std::string cpus = pmu_file(devices + kind, "cpus");
    if (!cpus.empty() && parse_cpu_list(cpus).contains(cpu)) return devices + kind;
  }
  return devices + "cpu";
}

perf_event_attr addressed_to(int cpu, perf_event_attr attributes, const std::string& devices) {
  const bool is_generic =
      attributes.type == PERF_TYPE_HARDWARE || attributes.type == PERF_TYPE_HW_CACHE;
  if (!is_generic && attributes.type != PERF_TYPE_RAW) return attributes;
  const std::string pmu = pmu_of(cpu, devices);
  const auto type = parse_unsigned(pmu_file(pmu, "type"));
  if (!type || pmu == devices + "cpu") return attributes;
  if (is_generic) {
    attributes.config |= *type << PERF_PMU_TYPE_SHIFT;
  } else {
    attributes.type = static_cast<uint32_t>(*type);
  }
  return attributes;
}

UniqueFd open_perf_event(const perf_event_attr& attributes, pid_t pid, int cpu, int group_fd) {
  const perf_event_attr addressed = addressed_to(cpu >= 0 ? cpu : ::sched_getcpu(), attributes);
  return UniqueFd(static_cast<int>(
      ::syscall(SYS_perf_event_open, &addressed, pid, cpu, group_fd, PERF_FLAG_FD_CLOEXEC)));
}

std::string why_perf_events_are_refused() {
  const std::string level = pmu_file("/proc/sys/kernel", "perf_event_paranoid");
  const bool is_admin = has_capability(Capability::kSysAdmin);
  // Debian and Ubuntu add levels above 2, at which CAP_PERFMON is not enough.
  if (!is_admin && parse_unsigned(level).value_or(0) > 2) {
    return fmt::format(
        "kernel.perf_event_paranoid is {}, at which perf events need CAP_SYS_ADMIN; grant that, or "
        "lower the setting to 2",
        level);
  }
  if (!is_admin && !has_capability(Capability::kPerfmon)) {
    return fmt::format("kernel.perf_event_paranoid is {}; lower it, or grant CAP_PERFMON", level);
  }
  return "a user namespace, a seccomp profile or a security module forbids perf events";
}

std::string why_not_countable(const CounterEvent& event, int error) {
  if (error == EACCES || error == EPERM)
    return "counting is not permitted: " + why_perf_events_are_refused();
  if (error == EBUSY) return "another program has the counters to itself";
  if (event.is_hardware() &&
      !open_perf_event(parse_counter_event("instructions").attributes(), 0, -1))
    return "this machine has no hardware counters";
  if (error == ENOENT || error == EINVAL || error == EOPNOTSUPP)
    return "this CPU has no such event";
  return std::strerror(error);
}

std::optional<std::string> why_no_pmu() {
  const CounterEvent event = parse_counter_event("instructions");
  const UniqueFd counter = open_perf_event(event.attributes(), 0, -1);
  if (!counter) return why_not_countable(event, errno);
  // Some hypervisors offer counters that stay at zero.
  sleep_ns(kMicrosecond);
  uint64_t count = 0;
  if (::read(counter.get(), &count, sizeof count) > 0 && count > 0) return std::nullopt;
  return kCounterStuck;
}

}  // namespace microflow
