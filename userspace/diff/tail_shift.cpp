#include "diff/tail_shift.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/units.h"
#include "stats/quantile_estimate.h"
#include "stats/special_functions.h"

namespace microflow {
namespace {

// A Bonferroni correction: each cause is tested at two shares of the calls.
constexpr double kNamingAlpha = kUsualAlpha / (2 * kCauseCount);

// The smallest change that is reported, as a share of the slow calls' mean latency.
constexpr double kLeastChangeNamed = 0.02;

// One side's slowest calls.
struct SlowestCalls {
  size_t count = 0;
  size_t snapshots = 0;
  double unexplained_ns = 0;  // the total time of the calls without a snapshot, divided by `count`
  std::array<std::vector<double>, kCauseCount> times;
  std::array<std::map<std::string, double>, kCauseCount> details;
};

SlowestCalls slowest_calls(const WatchedTail& side, double share) {
  SlowestCalls slowest{std::max<size_t>(1, std::lround(share * side.calls))};
  slowest.snapshots = std::min(slowest.count, side.snapshots.size());
  for (std::vector<double>& times : slowest.times) times.resize(slowest.snapshots);
  for (size_t rank = 0; rank < slowest.snapshots; ++rank) {
    for (const CauseShare& part : side.snapshots[rank]->causes) {
      const auto cause = static_cast<size_t>(part.cause);
      slowest.times.at(cause)[rank] += static_cast<double>(part.duration_ns);
      slowest.details.at(cause)[part.detail] += static_cast<double>(part.duration_ns);
    }
  }
  // Estimate the time of the calls without a snapshot from a fixed number of quantiles.
  constexpr int kPoints = 100;
  const auto missing = static_cast<double>(slowest.count - slowest.snapshots);
  for (int point = 0; point < kPoints && missing > 0; ++point) {
    const double rank = static_cast<double>(slowest.snapshots) + missing * (point + 0.5) / kPoints;
    slowest.unexplained_ns += side.latencies->pooled().quantile(1 - rank / side.calls) * missing /
                              kPoints / static_cast<double>(slowest.count);
  }
  return slowest;
}

MeanEstimate mean_time(const SlowestCalls& slowest, size_t cause) {
  const std::vector<double>& times = slowest.times.at(cause);
  if (times.empty()) return {};
  const auto seen = static_cast<double>(times.size());
  MeanEstimate time = times.size() > 1 ? estimate_mean(times) : MeanEstimate{times[0], times[0]};
  // If only some calls have snapshots, add the sampling error of their number.
  if (slowest.snapshots < slowest.count) {
    const double unseen = 1 - seen / static_cast<double>(slowest.count);
    time.standard_error = std::hypot(time.standard_error, time.mean * std::sqrt(unseen / seen));
  }
  const double part = seen / static_cast<double>(slowest.count);
  return {time.mean * part, time.standard_error * part};
}

std::optional<Bounds> growth_of(const SlowestCalls& a, const SlowestCalls& b, size_t cause,
                                double alpha) {
  if (std::min(a.count, b.count) < 2) return std::nullopt;
  const MeanEstimate before = mean_time(a, cause);
  const MeanEstimate after = mean_time(b, cause);
  const auto freedom_of = [](const SlowestCalls& side) {
    return std::max(1.0, static_cast<double>(side.snapshots) - 1);
  };
  const double freedom =
      combined_freedom(before.standard_error, freedom_of(a), after.standard_error, freedom_of(b));
  const double reach =
      critical_t(alpha, freedom) * std::hypot(before.standard_error, after.standard_error);
  const double growth = after.mean - before.mean;
  return Bounds{growth - reach - a.unexplained_ns, growth + reach + b.unexplained_ns};
}

// The least change in either direction that the bounds allow.
double sure_change(const std::optional<Bounds>& growth) {
  return growth ? std::max({0.0, growth->low, -growth->high}) : 0;
}

struct JudgedShift {
  TailShift shift;
  bool names_a_cause = false;
};

JudgedShift shift_at(const WatchedTail& a_side, const WatchedTail& b_side, double share) {
  const SlowestCalls a = slowest_calls(a_side, share);
  const SlowestCalls b = slowest_calls(b_side, share);
  TailShift shift{share, a.snapshots, b.snapshots, a.unexplained_ns, b.unexplained_ns};
  std::array<double, kCauseCount> sure{};
  for (size_t cause = 0; cause < kCauseCount; ++cause) {
    TailShift::CauseTimes times{static_cast<Cause>(cause), mean_time(a, cause).mean,
                                mean_time(b, cause).mean, growth_of(a, b, cause, kUsualAlpha)};
    const auto& details = (times.b_ns >= times.a_ns ? b : a).details.at(cause);
    if (details.empty()) continue;
    times.detail =
        std::ranges::max_element(details, {}, [](const auto& each) { return each.second; })->first;
    sure.at(cause) = sure_change(growth_of(a, b, cause, kNamingAlpha));
    shift.causes.push_back(times);
  }
  std::ranges::sort(shift.causes, std::greater(), [&](const TailShift::CauseTimes& times) {
    return std::pair(sure.at(static_cast<size_t>(times.cause)), std::abs(times.b_ns - times.a_ns));
  });
  const std::string scope = fmt::format("In the slowest {} of calls", format_percentage(share));
  double both_ns = a.unexplained_ns + b.unexplained_ns;
  for (const TailShift::CauseTimes& times : shift.causes) both_ns += times.a_ns + times.b_ns;
  if (shift.causes.empty() ||
      sure.at(static_cast<size_t>(shift.causes.front().cause)) <= kLeastChangeNamed * both_ns / 2) {
    shift.summary = scope + ", no cause has changed by more than the snapshots can tell.";
    return {shift, false};
  }
  const TailShift::CauseTimes& top = shift.causes.front();
  const auto [least, most] =
      std::minmax({std::abs(top.growth_ns->low), std::abs(top.growth_ns->high)});
  shift.summary = fmt::format("{}, the cause that {} most is {}{}: by {} to {} a call.", scope,
                              top.b_ns > top.a_ns ? "grew" : "shrank", name_of(top.cause),
                              top.detail.empty() ? "" : " (" + top.detail + ")",
                              format_duration(least), format_duration(most));
  return {shift, true};
}

}  // namespace

std::optional<TailShift> explain_tail_shift(WatchedTail a, WatchedTail b) {
  std::vector<double> shares;
  for (WatchedTail* side : {&a, &b}) {
    if (side->calls < 1 || side->latencies->count() == 0) return std::nullopt;
    std::ranges::sort(side->snapshots, std::greater(), &Tail::latency_ns);
    shares.push_back(std::min(1.0, static_cast<double>(side->snapshots.size()) / side->calls));
  }
  const auto [narrow, wide] = std::ranges::minmax(shares);
  if (wide == 0) return std::nullopt;
  const JudgedShift widely = shift_at(a, b, wide);
  if (widely.names_a_cause || narrow == 0) return widely.shift;
  const JudgedShift narrowly = shift_at(a, b, narrow);
  return narrowly.names_a_cause ? narrowly.shift : widely.shift;
}

}  // namespace microflow
