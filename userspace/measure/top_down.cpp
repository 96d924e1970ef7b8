#include "measure/top_down.h"

#include <algorithm>

#include "base/text.h"

namespace microflow {
namespace {

// Intel's shares come in steps of 1/255, and an empty call's counts have been taken off.
constexpr double kTopDownSlack = 0.1;

std::optional<TopDown> shares_of(TopDown slots, double all) {
  if (all <= 0) return std::nullopt;
  double sum = 0;
  for (double* part :
       {&slots.retiring, &slots.bad_speculation, &slots.front_end, &slots.back_end}) {
    if (*part < -kTopDownSlack * all) return std::nullopt;
    sum += * part = std::max(*part / all, 0.0);
  }
  return sum > 0 && sum <= 1 + kTopDownSlack ? std::optional(slots) : std::nullopt;
}

std::optional<CounterEvents> listed_events(const std::string& pmu,
                                           std::initializer_list<const char*> names) {
  CounterEvents events;
  for (const char* name : names) {
    const auto event = find_pmu_event(pmu, name);
    if (!event) return std::nullopt;
    events.push_back(*event);
  }
  return events;
}

// With Hyper-Threading, sysfs has cycles counted for the whole core, and halves their scale so that
// the two threads' counts can be summed. We count one thread, which can use all of the core's slots
// while its sibling is idle.
CounterEvents for_one_thread(CounterEvents events) {
  constexpr uint64_t kAnyThread = 1 << 21;
  for (CounterEvent& event : events) {
    if ((event.config & kAnyThread) == 0) continue;
    event.config &= ~kAnyThread;
    event.scale *= 2;
  }
  return events;
}

// From Ice Lake on, the CPU sorts the slots itself.
std::optional<TopDown> from_metrics(const EventCounts& counts) {
  return shares_of({counts.at("topdown-retiring"), counts.at("topdown-bad-spec"),
                    counts.at("topdown-fe-bound"), counts.at("topdown-be-bound")},
                   counts.at("slots"));
}

std::optional<TopDown> from_bubbles(const EventCounts& counts) {
  const double all = counts.at("topdown-total-slots");
  const double retired = counts.at("topdown-slots-retired");
  const double wasted =
      counts.at("topdown-slots-issued") - retired + counts.at("topdown-recovery-bubbles");
  const double starved = counts.at("topdown-fetch-bubbles");
  return shares_of({retired, wasted, starved, all - retired - wasted - starved}, all);
}

// Slots that went to the sibling thread are in none of the four.
std::optional<TopDown> from_dispatch(const EventCounts& counts) {
  const double retired = counts.at("retired");
  return shares_of(
      {retired, counts.at("dispatched") - retired, counts.at("starved"), counts.at("stalled")},
      counts.at("slots"));
}

// Nothing unless the CPU is a Zen 4 or 5. Those have top-down events, but sysfs does not list them.
std::optional<double> amd_dispatch_width(const std::string& cpu_signature) {
  const std::vector<std::string_view> parts = split(cpu_signature, '-');
  if (parts.size() < 3 || parts[0] != "AuthenticAMD") return std::nullopt;
  const uint64_t family = parse_unsigned(parts[1]).value_or(0);
  const uint64_t model = parse_unsigned(parts[2]).value_or(0);
  if (family == 0x19 && (model / 16 == 1 || model >= 0x60)) return 6;
  if (family == 0x1a && (model < 0x50 || (model >= 0x60 && model < 0x80))) return 8;
  return std::nullopt;
}

}  // namespace

std::optional<TopDownMethod> find_top_down(const std::string& pmu,
                                           const std::string& cpu_signature) {
  if (const auto events = listed_events(pmu, {"slots", "topdown-retiring", "topdown-bad-spec",
                                              "topdown-fe-bound", "topdown-be-bound"}))
    return TopDownMethod{*events, from_metrics};
  if (const auto events = listed_events(
          pmu, {"topdown-total-slots", "topdown-slots-issued", "topdown-slots-retired",
                "topdown-fetch-bubbles", "topdown-recovery-bubbles"}))
    return TopDownMethod{for_one_thread(*events), from_bubbles};
  const auto width = amd_dispatch_width(cpu_signature);
  if (!width) return std::nullopt;
  return TopDownMethod{{{"slots", PERF_TYPE_RAW, 0x76, *width},
                        {"retired", PERF_TYPE_RAW, 0xc1},
                        {"dispatched", PERF_TYPE_RAW, 0x07aa},
                        {"starved", PERF_TYPE_RAW, 0x1'0000'01a0},
                        {"stalled", PERF_TYPE_RAW, 0x1'0000'1ea0}},
                       from_dispatch};
}

}  // namespace microflow
