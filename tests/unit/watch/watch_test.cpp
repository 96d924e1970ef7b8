#include <algorithm>
#include <array>
#include <cmath>

#include "../property.h"
#include "base/text.h"
#include "watch/metric_store.h"
#include "watch/retention.h"

namespace microflow {
namespace {

using Action = RetentionStep::Action;

TEST(Retention, DropsTheEvidenceOfSlowCallsLast) {
  std::vector<RetainedFile> files = {{10, 900}, {10}, {10, 5, true}, {10}, {10}};
  EXPECT_EQ(next_retention_step(files, 20), (RetentionStep{Action::kThin, 0}));
  files[0].is_thinned = true;
  EXPECT_EQ(next_retention_step(files, 20), (RetentionStep{Action::kRemove, 1}));
  files.erase(files.begin() + 1);
  EXPECT_EQ(next_retention_step(files, 20), (RetentionStep{Action::kRemove, 1})) << "the milder";
  files.erase(files.begin() + 1);
  EXPECT_EQ(next_retention_step(files, 20), (RetentionStep{Action::kRemove, 1})) << "a recent one";
}

PROPERTY(Retention, TheWorstSpikeOutlastsAnyNumberOfLaterFiles, ()) {
  constexpr int64_t kSpikeNs = 1000;
  const auto limit = pick<uint64_t>(300, 3000);
  std::vector<RetainedFile> files = {{40, kSpikeNs}};
  const auto size = [&] {
    uint64_t bytes = 0;
    for (const RetainedFile& file : files) bytes += file.size;
    return bytes;
  };
  for (int added = 0; added < 200; ++added) {
    files.push_back({pick<uint64_t>(20, 50),
                     pick(0, 4) > 0 ? std::optional(pick<int64_t>(1, kSpikeNs)) : std::nullopt});
    while (size() > limit) {
      const RetentionStep step = next_retention_step(files, limit / 3);
      if (step.action == Action::kThin) {
        files.at(step.file) = {15, files.at(step.file).slowest_ns, true};
      } else {
        files.erase(files.begin() + static_cast<ptrdiff_t>(step.file));
      }
    }
    RC_ASSERT(!files.back().is_thinned);
  }
  RC_ASSERT(files.front().slowest_ns == kSpikeNs);
}

constexpr std::array kTestMetrics = {Metric{"calls_total", Metric::Type::kCounter, "Calls."},
                                     Metric{"call_seconds", Metric::Type::kHistogram, "Latency."}};
constexpr const char* kOddLabels = R"(function="f<a,le=\"1\"} 2")";

// As Prometheus's histogram_quantile() reads it.
double quantile_in(const std::string& text, double fraction) {
  std::vector<std::pair<double, double>> buckets = {{0, 0}};
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("call_seconds_bucket")) continue;
    buckets.emplace_back(std::stod(std::string(line.substr(line.rfind("le=\"") + 4))),
                         std::stod(std::string(line.substr(line.rfind(' ')))));
  }
  const double rank = fraction * buckets.back().second;
  const auto above =
      std::ranges::lower_bound(buckets, rank, {}, &std::pair<double, double>::second);
  const auto [low, below] = *std::prev(above);
  return low + (above->first - low) * (rank - below) / (above->second - below);
}

PROPERTY(MetricStore, AQuantileIsWithinFivePercentEvenIfAllCallsAreAlike, ()) {
  const double seconds = std::pow(10, pick(-6999, 1000) / 1000.0);
  MetricStore store(kTestMetrics, {});
  store.observe(kTestMetrics[1], kOddLabels, seconds, 1000);
  RC_ASSERT(std::abs(quantile_in(store.text(), 0.99) / seconds - 1) < 0.05);
}

PROPERTY(MetricStore, TakesOverItsOwnText, (const std::string& junk)) {
  MetricStore before(kTestMetrics, {1000, 100'000});
  before.value(kTestMetrics[0], kOddLabels) = pick(0, 1 << 30) / 7.0;
  for (int call = 0; call < 20; ++call)
    before.observe(kTestMetrics[1], kOddLabels, pick(-100, 200'000) / 1e9, pick(1, 1000));
  MetricStore after(kTestMetrics, {1000, 100'000});
  after.load(junk + '\n' + before.text());
  RC_ASSERT(after.text() == before.text());
}

TEST(MetricStore, KeepsItsCallsWhenTheBucketsChange) {
  MetricStore before(kTestMetrics, {});
  before.observe(kTestMetrics[1], kOddLabels, 5e-6, 100);
  before.observe(kTestMetrics[1], kOddLabels, 1, 1);
  MetricStore after(kTestMetrics, parse_bucket_range("1us..1ms"));
  after.load(before.text());
  EXPECT_EQ(quantile_in(after.text(), 0.5), quantile_in(before.text(), 0.5));
  EXPECT_TRUE(after.text().ends_with("} 101\n"));
  EXPECT_NE(error_from([] { parse_bucket_range("1ms..1us"); }), "");
}

}  // namespace
}  // namespace microflow
