#include <cmath>
#include <random>

#include "../property.h"
#include "stats/latencies.h"
#include "stats/peer_group.h"
#include "stats/pooled_latency.h"

namespace microflow {
namespace {

PROPERTY(PooledLatency, AgreesWithTheExactSum, ()) {
  Distribution exact;
  PooledLatency pooled;
  for (int part = 0; part < 4; ++part) {
    Histogram histogram;
    for (int call = 0; call < 50; ++call)
      histogram.add(2000 + (pick<uint64_t>(1, 1000) << pick(0, 20)));
    const double floor_ns = pick(0, 2000);
    const double weight = pick(1, 100);
    exact.add(histogram, floor_ns, weight);
    PooledLatency one;
    one.add(histogram, floor_ns, 0, weight);
    pooled.add(one);
  }
  const Distribution result = pooled.distribution();
  RC_ASSERT(result.count() == exact.count() && result.min() == exact.min() &&
            result.max() == exact.max());
  RC_ASSERT(std::abs(result.effective_count() / exact.effective_count() - 1) < 1e-9);
  const double fraction = pick(1, 1000) / 1000.0;
  const double ns = exact.unchecked_quantile(fraction);
  RC_ASSERT(std::abs(result.unchecked_quantile(fraction) - ns) <= 0.004 * ns + 1);
}

Distribution host_with_median(double median_ns, int calls, std::mt19937_64& random) {
  std::lognormal_distribution<double> latency(std::log(median_ns), 0.3);
  Distribution distribution;
  for (int call = 0; call < calls; ++call) distribution.add(latency(random));
  return distribution;
}

// The hosts that stand out, where the first `slow` take half as long again, and the last has
// hardly any calls.
std::vector<int> hosts_that_stand_out(int hosts, int slow, std::mt19937_64& random) {
  PeerGroup group({.quantiles = parse_quantiles("p50"), .questions = static_cast<size_t>(hosts)});
  std::lognormal_distribution<double> host_median(std::log(1000), 0.04);
  std::vector<Distribution> latencies;
  for (int host = 0; host < hosts; ++host) {
    latencies.push_back(host_with_median(host_median(random) * (host < slow ? 1.5 : 1),
                                         host + 1 < hosts ? 100 : 6, random));
    group.add(std::to_string(host), latencies.back());
  }
  std::vector<int> found;
  for (int host = 0; host < hosts; ++host) {
    if (group.compare(std::to_string(host), latencies[host]).verdict <= Change::kMixed)
      found.push_back(host);
  }
  return found;
}

TEST(PeerGroup, FindsSeveralSlowHostsAndSeldomAnyOther) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc*)
  EXPECT_EQ(hosts_that_stand_out(100, 4, random), (std::vector{0, 1, 2, 3}));
  int alarms = 0;
  for (int round = 0; round < 100; ++round)
    alarms += hosts_that_stand_out(round % 4 == 0 ? 40 : 6, 0, random).empty() ? 0 : 1;
  EXPECT_LE(alarms, 8);
}

Bounds interval_between_fleets(double ratio, bool has_same_offset) {
  const auto fleet = [](double ns) {
    std::vector<Batch> hosts(50);
    for (size_t host = 0; host < hosts.size(); ++host) hosts[host].add(ns + 0.01 * host, 1, 100);
    Latencies latencies = Latencies::of_hosts(std::move(hosts));
    latencies.set_uncertainty(200);
    return latencies;
  };
  const Latencies a = fleet(1000);
  const Latencies b = fleet(1000 * ratio);
  return compare({{.a = &a, .b = &b, .has_same_offset = has_same_offset}},
                 {.quantiles = parse_quantiles("p50"), .tests_shapes = false})
      .front()
      .quantiles.front()
      .interval.value();
}

TEST(Comparison, AnOffsetInBothSidesChangesTheSizeOfAChangeButNotItsSign) {
  EXPECT_LT(interval_between_fleets(1.05, false).low, 1);
  for (const double ratio : {1.05, 0.9}) {
    const Bounds bounds = interval_between_fleets(ratio, true);
    const double ends[] = {(1000 * ratio + 200) / 1200, (1000 * ratio - 200) / 800};
    EXPECT_NEAR(bounds.low, std::min(ends[0], ends[1]), 0.001);
    EXPECT_NEAR(bounds.high, std::max(ends[0], ends[1]), 0.001);
  }
}

}  // namespace
}  // namespace microflow
