#include "diff/tail_shift.h"

#include "../property.h"
#include "stats/comparison.h"

namespace microflow {
namespace {

TEST(TailShift, NamesTheCauseThatGrewAndNotOneThatCrossedTheThreshold) {
  std::vector<Batch> runs(1);
  for (int call = 100; call <= 200; ++call) runs[0].add(2000.0 * call);  // up to 400 µs
  const Latencies latencies = Latencies::of_runs(std::move(runs), true);
  const auto snapshots = [](int count, int64_t blocked_ns) {
    std::vector<Tail> tails(count);
    for (int index = 0; index < count; ++index)
      tails[index].causes = {{Cause::kOnCpu, "", 400'000 + index},
                             {Cause::kBlocked, "futex", blocked_ns + index}};
    return tails;
  };
  const auto explain = [&](const std::vector<Tail>& a, const std::vector<Tail>& b) {
    std::array<WatchedTail, 2> sides = {{{{}, 10000, &latencies}, {{}, 10000, &latencies}}};
    for (const Tail& tail : a) sides[0].snapshots.push_back(&tail);
    for (const Tail& tail : b) sides[1].snapshots.push_back(&tail);
    return explain_tail_shift(sides[0], sides[1]).value();
  };
  const TailShift grown = explain(snapshots(20, 150'000), snapshots(20, 250'000));
  EXPECT_EQ(grown.summary,
            "In the slowest 0.20% of calls, the cause that grew most is blocked (futex): by 100 µs "
            "to 100 µs a call.");
  EXPECT_NE(explain(snapshots(20, 250'000), snapshots(20, 150'000)).summary.find("shrank"),
            std::string::npos);
  EXPECT_NE(explain({}, snapshots(20, 200'000)).summary.find("no cause"), std::string::npos);
  EXPECT_NEAR(explain({}, snapshots(20, 5'000'000)).causes.front().growth_ns->low, 4'600'000, 1000);
}

}  // namespace
}  // namespace microflow
