#include "paths/findings/findings.h"

#include <gtest/gtest.h>

#include "base/clock.h"

namespace microflow {
namespace {

constexpr int64_t kTypicalNs = 10 * kMicrosecond;
enum TestFrame : uint8_t { kServe = 1, kParse, kScan, kCompare, kCopy, kLock };

// A minute in which the probes saw a tenth of the calls, and typical ones only parse.
class FindingsTest : public testing::Test {
 protected:
  FindingsTest() {
    summary_.function.name = "serve";
    summary_.watch = {"20us", 2 * kTypicalNs};
    summary_.times.duration_ns = 60 * kSecond;
    summary_.latency.add(kTypicalNs, 1e6);
    summary_.stacks.frames = {{kServe, {0, "serve"}},    {kParse, {kServe, "parse"}},
                              {kScan, {kServe, "scan"}}, {kCompare, {kScan, "compare"}},
                              {kCopy, {kScan, "copy"}},  {kLock, {kServe, "lock", "a.c:7"}}};
    for (int batch = 0; batch < kBatchCount; ++batch)
      add({.batch = batch, .frame = kParse, .duration_ns = kMillisecond});
  }

  void add(const StackTime& time) { summary_.stacks.times.push_back(time); }

  // Each call parses as usual, and then waits.
  void add_waiting_calls(int count, int64_t wait_ns, bool is_ours = false) {
    for (int number = 0; number < count; ++number) {
      const auto id = static_cast<RowId>(summary_.tails.size() + 1);
      summary_.tails.push_back({.call = id,
                                .is_recorders_fault = is_ours,
                                .causes = {{Cause::kBlocked, "", wait_ns + kTypicalNs}}});
      summary_.latency.add(static_cast<double>(wait_ns + kTypicalNs), 10);
      const int batch = number % kBatchCount;
      add({Evidence::kSlowCall, id, batch, Cause::kBlocked, "futex", "janitor", kLock, wait_ns});
      add({.evidence = Evidence::kSlowCall, .call = id, .batch = batch, .duration_ns = kTypicalNs});
    }
  }

  void add_stalls(int count, RowId frame, int64_t ns) {
    for (int batch = 0; batch < count; ++batch)
      add({Evidence::kStall, 0, batch, Cause::kOnCpu, "", "", frame, ns,
           frame == kCompare ? 1U : 0U});
  }

  FunctionSummary summary_;
};

TEST_F(FindingsTest, WeighsTimedCallsByTheirCoverageAndStallsByNothing) {
  add_waiting_calls(100, 100 * kMicrosecond);
  add_stalls(30, kCompare, 6 * kMillisecond);
  add_stalls(30, kCopy, 4 * kMillisecond);
  const std::vector<TailFinding> findings = find_tail_causes(summary_).findings;
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].function, "scan");
  EXPECT_EQ(findings[0].detail, "running compare (60%), copy (40%)");
  EXPECT_NEAR(findings[0].share, 0.75, 1e-6);
  EXPECT_NEAR(findings[0].mean_ns, 10 * kMillisecond, 1);
  EXPECT_LT(findings[0].least_share, 0.75);
  EXPECT_GT(findings[0].most_share, 0.75);
  EXPECT_EQ(findings[1].source, "a.c:7");
  EXPECT_EQ(findings[1].detail, "in futex; woken by janitor");
  EXPECT_NEAR(findings[1].per_second, 1000.0 / 60, 1e-6);
}

TEST_F(FindingsTest, ClaimsNothingFromOneEvent) {
  add_stalls(1, kCompare, kSecond);
  EXPECT_TRUE(find_tail_causes(summary_).findings.empty());
}

TEST_F(FindingsTest, LeavesOutTheCallsThatTheRecorderMadeSlow) {
  add_waiting_calls(100, kMillisecond, true);
  const TailFindings tail = find_tail_causes(summary_);
  EXPECT_TRUE(tail.findings.empty());
  EXPECT_EQ(tail.recorders_calls, 100U);
}

}  // namespace
}  // namespace microflow
