#include <algorithm>
#include <set>

#include "../property.h"
#include "os/tracefs.h"
#include "record/tail/breakdown.h"
#include "record/tail/stall_collector.h"
#include "record/tail/tail_keeper.h"

namespace microflow {
namespace {

// Adds a span as BPF does.
void add_span(mf_timeline& timeline, const mf_span& span) {
  timeline.recent[timeline.totals.spans++ % MF_RECENT_SPANS] = span;
  timeline.totals.ns[span.cause] += span.duration_ns;
  ++timeline.totals.counts[span.cause];
  if (span.duration_ns > timeline.longest[span.cause].duration_ns)
    timeline.longest[span.cause] = span;
}

TEST(StallCollector, JoinsAStallThatABatchHasCutAndKeepsOthersApart) {
  StallCollector collector(10);
  const auto sample = [&](StallMark mark, int64_t ns, Cause cause, RowId frame) {
    collector.add({0, 7}, mark, ns, ns, {.cause = cause, .frame = frame, .duration_ns = 10});
  };
  for (const int64_t ns : {100, 110}) sample({1}, ns, Cause::kSyscall, 1);
  for (const int64_t ns : {120, 130}) sample({2, false, true}, ns, Cause::kPageFault, 2);
  const auto first = collector.take_changed();
  ASSERT_EQ(first.size(), 2U);
  // No one stack has as many samples as the fault's, but their cause has more.
  for (const int64_t ns : {140, 150, 160}) sample({3, true}, ns, Cause::kOnCpu, ns);
  const auto second = collector.take_changed();
  ASSERT_EQ(second.size(), 1U);
  EXPECT_EQ(second[0].second.id, first[1].second.id);
  EXPECT_EQ(second[0].second.duration_ns, 40);
  EXPECT_EQ(second[0].second.cause, Cause::kOnCpu);
  EXPECT_TRUE(collector.take_changed().empty());
}

PROPERTY(Breakdown, GivesEachNanosecondOneCause, ()) {
  mf_timeline_event event{.is_followed = 1};
  uint64_t now_ns = 1000;
  std::array<int64_t, kCauseCount> truth{};
  const auto run = [&](int spans, bool is_in_call) {
    for (; spans > 0; --spans) {
      const mf_span span{.start_ns = now_ns += pick(0, 50),
                         .duration_ns = pick<uint64_t>(1, 900),
                         .cause = pick<uint16_t>(1, MF_CAUSES)};
      add_span(event.timeline, span);
      now_ns += span.duration_ns;
      if (is_in_call) truth.at(span.cause) += static_cast<int64_t>(span.duration_ns);
    }
  };
  run(pick(0, 100), false);
  event.before = event.timeline.totals;
  CallTimes times{static_cast<int64_t>(now_ns)};
  const int count = pick(0, 200);
  run(count, true);
  times.end_ns = static_cast<int64_t>(now_ns += 10);
  run(pick(0, 3), false);
  const int64_t probe_cost_ns = pick(0, 2) * pick<int64_t>(0, times.end_ns - times.start_ns);
  times.latency_ns = times.end_ns - times.start_ns - probe_cost_ns;

  Tail tail;
  break_down(event, times, tail);
  RC_ASSERT(tail.latency_ns() == times.latency_ns);
  for (const CauseShare& share : tail.causes) {
    if (probe_cost_ns == 0 && share.cause != Cause::kOnCpu)
      RC_ASSERT(share.duration_ns == truth.at(static_cast<size_t>(share.cause)));
  }
  RC_ASSERT(tail.spans_cut || std::ssize(tail.spans) == count);
  int64_t end_ns = 0;
  for (const TailSpan& span : tail.spans) {
    RC_ASSERT(span.start_ns >= end_ns);
    end_ns = span.start_ns + span.duration_ns;
  }
  RC_ASSERT(end_ns <= times.end_ns - times.start_ns);
}

Histogram evenly_up_to(uint64_t most) {
  Histogram latencies;
  for (uint64_t step = 1; step <= 1000; ++step) latencies.add(most * step / 1000);
  return latencies;
}

TEST(MovingQuantile, WaitsForEnoughCallsAndThenFollowsThem) {
  MovingQuantile quantile(0.999);
  quantile.add(evenly_up_to(1000));
  EXPECT_FALSE(quantile.threshold_ns());
  for (const uint64_t most : {100000, 5000}) {
    for (int interval = 0; interval < 60; ++interval) quantile.add(evenly_up_to(most));
    EXPECT_NEAR(quantile.threshold_ns().value_or(0), most, most / 100.0);
  }
}

PROPERTY(TailKeeper, KeepsTheSlowest, ()) {
  mf_function function{};
  TailKeeper keeper(function, parse_trigger("1us"), 5, 100, 200, std::nullopt);
  RC_ASSERT(function.tail_threshold_ns == 1200U);
  std::vector<uint64_t> all;
  std::multiset<uint64_t> kept;
  for (int count = pick(5, 60); count > 0; --count) {
    const uint64_t ns = all.emplace_back(pick<uint64_t>(1200, 1300));
    if (ns <= function.tail_cutoff_ns || !keeper.admit(ns, 1200)) continue;
    kept.insert(ns);
    if (const auto evicted = keeper.keep(ns, static_cast<RowId>(ns)))
      kept.erase(kept.find(*evicted));
  }
  std::ranges::sort(all);
  RC_ASSERT(kept == std::multiset<uint64_t>(all.end() - 5, all.end()));
}

TEST(TailKeeper, DropsWhatTheFirstThresholdShowsWasNotSlow) {
  mf_function function{};
  TailKeeper keeper(function, parse_trigger("p90"), 5, 100, 0, std::nullopt);
  keeper.keep(100, 1);
  keeper.keep(5000, 2);
  EXPECT_EQ(function.tail_tokens, 0);
  EXPECT_EQ(keeper.follow(evenly_up_to(1000), 0), std::vector<RowId>{1});
  EXPECT_FALSE(keeper.admit(200, 0));
  EXPECT_EQ(keeper.watch().triggered, 1U);
}

TEST(Tracepoint, FieldsAreFoundByName) {
  const std::string format =
      "name: knock\nID: 77\nformat:\n"
      "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
      "\tfield:int door;\toffset:12;\tsize:4;\tsigned:1;\n"
      "\tfield:__data_loc char[] who;\toffset:16;\tsize:4;\tsigned:0;\n\n"
      "print fmt: \"%d\", REC->door\n";
  const TracepointLayout layout = parse_tracepoint(format, {"who", "door"});
  EXPECT_EQ(layout.id, 77U);
  EXPECT_EQ(layout.offsets, (std::vector<uint16_t>{16, 12}));
  EXPECT_NE(error_from([&] { parse_tracepoint(format, {"window"}); }), "");
}

}  // namespace
}  // namespace microflow
