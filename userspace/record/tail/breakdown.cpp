#include "record/tail/breakdown.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "os/system_call.h"

namespace microflow {
namespace {

static_assert(MF_CAUSES == kCauseCount && MF_INTERRUPT == static_cast<int>(Cause::kInterrupt));

std::string party_text(const mf_party& party, bool with_thread = true) {
  static const std::map<uint32_t, const char*> kVectors = {{0xec, "the timer interrupt"},
                                                           {0xf6, "an IRQ work interrupt"},
                                                           {0xfb, "a call from another CPU"},
                                                           {0xfc, "a call from another CPU"},
                                                           {0xfd, "a reschedule interrupt"}};
  static constexpr std::array kSoftirqs = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                           "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
  const uint32_t number = party.source & ((1U << MF_SOURCE_BITS) - 1);
  const std::string_view padded(party.name, sizeof party.name);
  const std::string name(padded.substr(0, padded.find('\0')));
  if (is_recorder(party)) return "perf microflow itself";
  switch (party.source >> MF_SOURCE_BITS) {
    case MF_TASK:
      return number == 0 || !with_thread ? name : fmt::format("{} (thread {})", name, number);
    case MF_DEVICE:
      return name.empty() ? fmt::format("IRQ {}", number)
                          : fmt::format("IRQ {} ({})", number, name);
    case MF_VECTOR:
      return kVectors.contains(number) ? kVectors.at(number) : fmt::format("vector {:#x}", number);
    case MF_SOFTIRQ:
      return number < kSoftirqs.size() ? fmt::format("the {} softirq", kSoftirqs.at(number))
                                       : fmt::format("softirq {}", number);
    default: return "";
  }
}

std::string detail_of(const mf_span& span) {
  const std::string party = party_text(span.party);
  std::string text;
  const auto add = [&](const std::string& part) { text += (text.empty() ? "" : ", ") + part; };
  if (span.cause == MF_PREEMPTED) add("by " + party);
  if (span.cause == MF_INTERRUPT) add(party);
  if (span.cause == MF_THROTTLED) add("its cgroup had used up its CPU quota");
  if (span.cause == MF_PAGE_FAULT) add(fmt::format("at {:#x}", span.fault_address));
  if (span.system_call != 0 && (span.cause == MF_SYSCALL || span.cause == MF_BLOCKED))
    add(system_call_name(span.system_call - 1));
  if (!party.empty() && (span.cause == MF_BLOCKED || span.cause == MF_PAGE_FAULT))
    add("woken by " + party);
  if (span.next_cpu != span.cpu)
    add(fmt::format("moved from CPU {} to {}", span.cpu, span.next_cpu));
  return text;
}

// The part of a span that lies within the call.
TailSpan clip(const mf_span& span, CallTimes times) {
  const auto start_ns = static_cast<int64_t>(span.start_ns);
  const int64_t from_ns = std::clamp(start_ns, times.start_ns, times.end_ns);
  const int64_t to_ns =
      std::clamp(start_ns + static_cast<int64_t>(span.duration_ns), from_ns, times.end_ns);
  return {from_ns - times.start_ns, to_ns - from_ns, static_cast<Cause>(span.cause % MF_CAUSES),
          detail_of(span), span.cpu};
}

using Shares = std::array<CauseShare, kCauseCount>;

std::vector<mf_span> add_kernel_time(const mf_timeline_event& event, CallTimes times,
                                     Shares& shares, Tail& tail) {
  std::vector<mf_span> kept;
  const auto keep = [&](mf_span whole, TailSpan span) {
    whole.start_ns = times.start_ns + span.start_ns;
    whole.duration_ns = span.duration_ns;
    kept.push_back(whole);
    tail.spans.push_back(std::move(span));
  };
  const mf_timeline& timeline = event.timeline;
  for (size_t cause = 0; cause < kCauseCount; ++cause) {
    shares.at(cause).duration_ns =
        static_cast<int64_t>(timeline.totals.ns[cause] - event.before.ns[cause]);
    shares.at(cause).count = timeline.totals.counts[cause] - event.before.counts[cause];
  }
  const uint64_t count = timeline.totals.spans - event.before.spans;
  tail.spans_cut = count > MF_RECENT_SPANS;
  for (uint64_t back = std::min<uint64_t>(count, MF_RECENT_SPANS); back > 0; --back) {
    const mf_span& whole = timeline.recent[(timeline.totals.spans - back) % MF_RECENT_SPANS];
    TailSpan span = clip(whole, times);
    // BPF read the totals a moment after the clock, so take off what lies outside the call.
    CauseShare& share = shares.at(static_cast<size_t>(span.cause));
    share.duration_ns -= static_cast<int64_t>(whole.duration_ns) - span.duration_ns;
    share.count -= span.duration_ns == 0 ? 1 : 0;
    if (span.duration_ns > 0) keep(whole, std::move(span));
  }
  for (const mf_span& whole : timeline.longest) {
    TailSpan span = clip(whole, times);
    if (span.duration_ns > 0 &&
        std::ranges::count(tail.spans, span.start_ns, &TailSpan::start_ns) == 0)
      keep(whole, std::move(span));
  }
  std::ranges::sort(tail.spans, {}, &TailSpan::start_ns);

  std::array<int64_t, kCauseCount> longest{};
  for (const TailSpan& span : tail.spans) {
    const auto cause = static_cast<size_t>(span.cause);
    if (span.duration_ns <= longest.at(cause)) continue;
    longest.at(cause) = span.duration_ns;
    shares.at(cause).detail = span.detail;
  }
  return kept;
}

}  // namespace

// BPF knows the recorder and its children. The ptrace helper's children, `watch` and its other
// recorders are known by their names.
bool is_recorder(const mf_party& party) {
  const uint32_t kind = party.source >> MF_SOURCE_BITS;
  return kind == MF_RECORDER ||
         (kind == MF_TASK &&
          starts_with_any({party.name, sizeof party.name}, {"microflow-", "perf-microflow"}));
}

bool is_network(const mf_party& party) {
  constexpr uint32_t kTransmit = 2;
  constexpr uint32_t kReceive = 3;
  return party.source == MF_SOURCE(MF_SOFTIRQ, kTransmit) ||
         party.source == MF_SOURCE(MF_SOFTIRQ, kReceive);
}

std::string party_name(const mf_party& party) { return party_text(party, false); }

std::vector<mf_span> break_down(const mf_timeline_event& event, CallTimes times, Tail& tail) {
  std::vector<mf_span> spans;
  Shares shares;
  for (size_t cause = 0; cause < kCauseCount; ++cause)
    shares.at(cause).cause = static_cast<Cause>(cause);
  CauseShare& on_cpu = shares.front();
  if (event.is_followed != 0) {
    spans = add_kernel_time(event, times, shares, tail);
  } else {
    tail.spans_cut = true;
    on_cpu.detail = "unknown: it changed threads, or not all of its kernel events could be seen";
  }
  // The probe floor is taken from the time on the CPU. The floor is an estimate and may exceed that
  // time, in which case the largest of the other causes is cut too.
  int64_t left_ns = times.latency_ns;
  std::sort(shares.begin() + 1, shares.end(),
            [](const auto& a, const auto& b) { return a.duration_ns < b.duration_ns; });
  for (size_t index = 1; index < shares.size(); ++index) {
    int64_t& duration_ns = shares.at(index).duration_ns;
    duration_ns = std::clamp<int64_t>(duration_ns, 0, left_ns);
    left_ns -= duration_ns;
  }
  on_cpu.duration_ns = left_ns;
  for (CauseShare& share : shares) {
    if (share.duration_ns > 0) tail.causes.push_back(std::move(share));
  }
  std::ranges::sort(tail.causes, std::greater(), &CauseShare::duration_ns);
  return spans;
}

void break_down_held(const Call& call, int64_t latency_ns, Tail& tail) {
  CauseShare in_kernel{Cause::kSyscall};
  int64_t longest_ns = 0;
  for (const SystemCall& each : call.system_calls()) {
    const int64_t kernel_ns = each.kernel_ns.value_or(0);
    in_kernel.duration_ns = std::min(latency_ns, in_kernel.duration_ns + kernel_ns);
    ++in_kernel.count;
    if (kernel_ns > longest_ns)
      in_kernel.detail = system_call_name(each.number) + ", running or blocked";
    longest_ns = std::max(longest_ns, kernel_ns);
  }
  const CauseShare rest{Cause::kOnCpu,
                        "it was held, so this is its time less the pause, with any wait for a CPU",
                        latency_ns - in_kernel.duration_ns};
  for (const CauseShare& share : {rest, in_kernel}) {
    if (share.duration_ns > 0) tail.causes.push_back(share);
  }
  std::ranges::sort(tail.causes, std::greater(), &CauseShare::duration_ns);
  tail.spans_cut = true;
}

}  // namespace microflow
