#include "paths/findings/slow_events.h"

#include <algorithm>

#include "base/text.h"
#include "paths/findings/time_groups.h"

namespace microflow {
namespace {

void set_stack(SlowEvent& event, const StackTimes& stacks, RowId frame) {
  event.stack.clear();
  for (const StackFrame* each : frames_down_to(stacks, frame)) {
    if (each->kind != FrameKind::kNamed && each->caller != 0) continue;
    event.stack.insert(event.stack.begin(), each->function);
    event.source = each->source;
  }
}

std::string stall_detail(const Stall& stall) {
  std::vector<std::string> parts;
  if (!stall.system_call.empty()) parts.push_back(stall.system_call);
  if (!stall.party.empty())
    parts.push_back((stall.cause == Cause::kBlocked ? "woken by " : "by ") + stall.party);
  if (stall.cause == Cause::kThrottled) parts.emplace_back("its cgroup had used up its CPU quota");
  return join(parts, ", ");
}

std::vector<SlowEvent> timed_events(const FunctionSummary& summary) {
  std::multimap<RowId, const StackTime*> parts;
  for (const StackTime& time : summary.stacks.times) {
    if (time.call != 0 && time.frame != 0) parts.emplace(time.call, &time);
  }
  std::vector<SlowEvent> events;
  for (const Tail& tail : summary.tails) {
    const Call& call = summary.call(tail.call);
    const CauseShare& main = tail.causes.front();
    SlowEvent& event =
        events.emplace_back(SlowEvent{tail.call, call.start_ns, tail.latency_ns(), call.thread.id,
                                      main.cause, main.detail, tail.is_recorders_fault});
    int64_t longest_ns = 0;
    for (auto [part, end] = parts.equal_range(tail.call); part != end; ++part) {
      const StackTime& time = *part->second;
      if (time.cause != main.cause || time.duration_ns <= longest_ns) continue;
      longest_ns = time.duration_ns;
      set_stack(event, summary.stacks, time.frame);
    }
  }
  return events;
}

}  // namespace

std::vector<SlowEvent> slow_events(const FunctionSummary& summary) {
  std::vector<SlowEvent> events = timed_events(summary);
  const auto timed_count = std::ssize(events);
  for (const Stall& stall : summary.stacks.stalls) {
    const int64_t middle_ns = stall.start_ns + stall.duration_ns / 2;
    const auto timed_end = events.begin() + timed_count;
    const auto timed = std::find_if(events.begin(), timed_end, [&](const SlowEvent& call) {
      return call.thread == stall.thread && call.start_ns <= middle_ns &&
             middle_ns - call.latency_ns < call.start_ns;
    });
    if (timed != timed_end) {
      if (2 * stall.duration_ns > timed->latency_ns) set_stack(*timed, summary.stacks, stall.frame);
      continue;
    }
    events.push_back({std::nullopt, stall.start_ns, stall.duration_ns, stall.thread, stall.cause,
                      stall_detail(stall)});
    set_stack(events.back(), summary.stacks, stall.frame);
  }
  std::ranges::stable_sort(events, std::greater(), &SlowEvent::latency_ns);
  return events;
}

}  // namespace microflow
