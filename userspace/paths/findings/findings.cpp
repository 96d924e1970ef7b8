#include "paths/findings/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/clock.h"
#include "base/error.h"
#include "paths/findings/time_groups.h"
#include "recording/summary.h"

namespace microflow {
namespace {

constexpr size_t kResamples = 200;

std::optional<double> slow_threshold_ns(const FunctionSummary& summary) {
  if (!summary.watch || !summary.watch->threshold_ns || summary.run.is_thinned) return std::nullopt;
  // A threshold that follows a quantile has moved during the recording.
  if (summary.watch->trigger.starts_with('p')) {
    const double fraction = parse_quantiles(summary.watch->trigger).at(0).fraction;
    if (summary.latency.has_samples_for(fraction))
      return std::max(summary.latency.unchecked_quantile(fraction), 0.0);
  }
  return static_cast<double>(*summary.watch->threshold_ns);
}

double sum_of(const TimeGroup& group, const std::vector<KindTotals>& totals,
              double KindTotals::*member) {
  double sum = 0;
  for (const size_t kind : group.kinds) sum += totals[kind].*member;
  return std::max(sum, 0.0);
}

double all_excess_ns(const ExcessTime& time, const std::vector<TimeGroup>& groups,
                     const std::vector<KindTotals>& totals) {
  double sum = time.unexamined_ns();
  for (const TimeGroup& group : groups) sum += sum_of(group, totals, &KindTotals::excess_ns);
  return std::max(sum, 1.0);
}

// Slow calls come in bursts, so it resamples batches of time and not calls.
void add_intervals(const ExcessTime& time, std::vector<TimeGroup>& groups) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc*): a recording always gives the same report
  std::vector<std::vector<double>> shares(groups.size());
  for (size_t round = 0; round < kResamples; ++round) {
    ExcessTime::BatchCounts counts{};
    for (int draw = 0; draw < kBatchCount; ++draw) ++counts.at(random() % kBatchCount);
    const std::vector<KindTotals> totals = time.estimate(counts);
    const double all_ns = all_excess_ns(time, groups, totals);
    for (size_t index = 0; index < groups.size(); ++index)
      shares[index].push_back(sum_of(groups[index], totals, &KindTotals::excess_ns) / all_ns);
  }
  for (size_t index = 0; index < groups.size(); ++index) {
    std::ranges::sort(shares[index]);
    groups[index].finding.least_share = shares[index][kResamples / 40];
    groups[index].finding.most_share = shares[index][kResamples - 1 - kResamples / 40];
  }
}

std::vector<StackWeight> weigh_stacks(const FunctionSummary& summary,
                                      const std::vector<TimeKind>& kinds,
                                      const std::vector<KindTotals>& totals) {
  std::map<std::vector<std::string>, StackWeight> by_names;
  for (size_t index = 0; index < kinds.size(); ++index) {
    const TimeKind& kind = kinds[index];
    // A recorded function may have several outermost frames, such as those that it tail-calls.
    std::vector<std::string> names = {short_name(summary.function)};
    for (const StackFrame* frame : frames_down_to(summary.stacks, kind.frame)) {
      if (frame->caller != 0 || frame->function != names.front())
        names.push_back(frame->function + (frame->kind == FrameKind::kKernel ? "_[k]" : ""));
    }
    if (kind.cause != Cause::kOnCpu || kind.frame == 0) {
      names.push_back(fmt::format("[{}{}{}]", name_of(kind.cause),
                                  kind.system_call.empty() ? "" : " in ", kind.system_call));
    }
    StackWeight& weight = by_names.try_emplace(names, StackWeight{names, kind.cause}).first->second;
    weight.slow_ns += totals[index].slow_ns;
    weight.typical_ns += totals[index].typical_ns;
  }
  std::vector<StackWeight> stacks;
  for (auto& [names, weight] : by_names) {
    if (weight.slow_ns + weight.typical_ns >= 1) stacks.push_back(std::move(weight));
  }
  return stacks;
}

TailFindings examine_excess(const FunctionSummary& summary, bool judges_noise) {
  TailFindings result{slow_threshold_ns(summary)};
  if (!result.threshold_ns) return result;
  const ExcessTime time(summary, *result.threshold_ns);
  ExcessTime::BatchCounts once{};
  once.fill(1);
  const std::vector<KindTotals> totals = time.estimate(once);
  std::vector<TimeGroup> groups = group_time(summary, time.kinds(), totals);
  if (judges_noise) add_intervals(time, groups);
  const double all_ns = all_excess_ns(time, groups, totals);
  const double duration_ns = std::max(summary.times.duration_ns, 1.0);
  result.typical_ns = time.typical_ns();
  result.excess_share = all_ns / duration_ns;
  result.slow_calls = time.slow_calls();
  result.stalls = time.stalls();
  result.recorders_calls = std::ranges::count_if(summary.tails, &Tail::is_recorders_fault);
  if (judges_noise && !summary.stacks.frames.empty())
    result.stacks = weigh_stacks(summary, time.kinds(), totals);

  for (TimeGroup& group : groups) {
    TailFinding& finding = group.finding;
    const double excess_ns = sum_of(group, totals, &KindTotals::excess_ns);
    finding.share = excess_ns / all_ns;
    if (judges_noise && finding.least_share < std::max(kLeastFindingShare, finding.share / 3))
      continue;
    const double calls = std::max(time.calls_with(group.kinds), 1.0);
    finding.per_second = calls * kSecond / duration_ns;
    finding.mean_ns = excess_ns / calls;
    finding.is_mostly_stalls = 2 * sum_of(group, totals, &KindTotals::stall_ns) >
                               sum_of(group, totals, &KindTotals::slow_ns);
    // Some calls are always the slowest, and the probes' own time varies. Neither is a cause.
    const double probes_ns =
        finding.cause != Cause::kOnCpu
            ? 0
            : 2 * std::max(summary.latency.resolution(), summary.function.overhead_ns.value_or(0));
    if (finding.mean_ns > std::max(result.typical_ns / 2, probes_ns))
      result.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(result.findings, std::greater(), &TailFinding::share);
  return result;
}

}  // namespace

TailFindings find_tail_causes(const FunctionSummary& summary) {
  return examine_excess(summary, true);
}

TailFindings split_excess_time(const FunctionSummary& summary) {
  return examine_excess(summary, false);
}

}  // namespace microflow
