#include "diff/host_comparison.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "stats/latencies.h"

namespace microflow {
namespace {

// Half the relative width of the widest bucket, for each of the two times that values are bucketed.
constexpr double kPooledUncertainty = 0.0056;
constexpr size_t kLeastPairedHosts = 3;

FleetTotals sum_of_side(const HostSide& side) {
  FleetTotals sum;
  for (const auto& [host, totals] : side.hosts) sum.add(*totals);
  return sum;
}

Latencies latencies_of_side(const HostSide& side, const FleetTotals& sum) {
  std::vector<Batch> batches;
  if (side.hosts.size() > 1) {
    for (const auto& [host, totals] : side.hosts)
      batches.emplace_back().add(totals->latency.distribution());
  } else {
    for (const PooledLatency& stretch : side.read_stretches(sum))
      batches.emplace_back().add(stretch.distribution());
  }
  Latencies latencies = side.hosts.size() > 1 ? Latencies::of_hosts(std::move(batches))
                                              : Latencies::of_intervals(std::move(batches));
  latencies.set_uncertainty(sum.latency.distribution().resolution(), kPooledUncertainty);
  return latencies;
}

DiffSide describe_hosts(const FleetTotals& sum) {
  return {.values = name_of(ValueKind::kPerCall),
          .count = sum.latency.count(),
          .runs = sum.runs - sum.thinned_runs,
          .basis = fmt::format("{} on {}", count_of(sum.latency.count(), "call"),
                               count_of(sum.hosts.size(), "host")),
          .hosts = sum.hosts.size()};
}

// If most hosts of the smaller side are on both, this drops the others and returns their number.
std::optional<size_t> keep_hosts_of_both(HostSide& a, HostSide& b) {
  const size_t both = std::ranges::count_if(
      a.hosts, [&](const auto& each) { return b.hosts.contains(each.first); });
  if (both < kLeastPairedHosts || 2 * both < std::min(a.hosts.size(), b.hosts.size()))
    return std::nullopt;
  return std::erase_if(a.hosts, [&](const auto& each) { return !b.hosts.contains(each.first); }) +
         std::erase_if(b.hosts, [&](const auto& each) { return !a.hosts.contains(each.first); });
}

void warn_of_untimed_calls(const char* side, const FleetTotals& sum, DiffEntry& entry) {
  if (sum.counts.outlasted == 0) return;
  entry.warnings.push_back(fmt::format("in {}, {} outlasted the probes, so the tail is understated",
                                       side, count_of(sum.counts.outlasted, "call")));
}

}  // namespace

DiffEntry compare_hosts(HostSide a, HostSide b, const HostComparisonOptions& options) {
  const auto& [b_host, b_totals] = *b.hosts.begin();
  if (b.hosts.size() == 1 && a.hosts.size() - a.hosts.count(b_host) >= 2) {
    const HostsAgainstPeers peers(a, options);
    DiffEntry entry = peers.compare(b_host, *b_totals);
    peers.add_curves(entry, *b_totals);
    return entry;
  }
  const std::optional<size_t> unpaired = keep_hosts_of_both(a, b);
  const FleetTotals a_sum = sum_of_side(a);
  const FleetTotals b_sum = sum_of_side(b);
  const Latencies a_latencies = latencies_of_side(a, a_sum);
  const Latencies b_latencies = latencies_of_side(b, b_sum);
  const bool spans_hosts = a.hosts.size() > 1 && b.hosts.size() > 1;
  const LatencyPair pair{.a = &a_latencies,
                         .b = &b_latencies,
                         .has_same_inputs = unpaired.has_value(),
                         .has_paired_runs = unpaired.has_value(),
                         .has_same_offset = spans_hosts && a_sum.probings == b_sum.probings};
  DiffEntry entry{.comparison = compare({pair}, options.comparison).front(),
                  .a = describe_hosts(a_sum),
                  .b = describe_hosts(b_sum)};
  entry.scope =
      !spans_hosts
          ? "With one host on a side, this describes that host at that time, not the fleet."
      : unpaired ? "Each host is compared with itself, so a change of load between the two "
                   "times counts as a change too."
                 : "The intervals come from how the hosts differ.";
  if (unpaired > 0U)
    entry.scope += fmt::format(" Left out: {} on only one side.", count_of(*unpaired, "host"));
  if (a_sum.cpus != b_sum.cpus) {
    entry.warnings.push_back(fmt::format("the CPUs differ: A ran on {}, and B on {}",
                                         join({a_sum.cpus.begin(), a_sum.cpus.end()}, ", "),
                                         join({b_sum.cpus.begin(), b_sum.cpus.end()}, ", ")));
  }
  warn_of_untimed_calls("A", a_sum, entry);
  warn_of_untimed_calls("B", b_sum, entry);
  if (options.wants_curves) {
    entry.a.curve = quantile_curve(a_latencies);
    entry.b.curve = quantile_curve(b_latencies);
  }
  return entry;
}

HostsAgainstPeers::HostsAgainstPeers(const HostSide& peers, const HostComparisonOptions& options)
    : peers_(peers), wants_curves_(options.wants_curves), group_(options.comparison) {
  for (const auto& [host, totals] : peers.hosts) {
    group_.add(host, totals->latency.distribution());
    pooled_.add(totals->latency);
  }
}

DiffEntry HostsAgainstPeers::compare(const std::string& host, const FleetTotals& totals) const {
  DiffEntry entry{.comparison = group_.compare(host, totals.latency.distribution()),
                  .a = {.values = name_of(ValueKind::kPerCall)},
                  .b = describe_hosts(totals)};
  for (const auto& [peer, its_totals] : peers_.hosts) {
    if (peer == host) continue;
    entry.a.count += its_totals->latency.count();
    entry.a.runs += its_totals->runs - its_totals->thinned_runs;
    ++entry.a.hosts;
  }
  entry.a.basis = fmt::format("{} on {}", count_of(entry.a.count, "call"),
                              count_of(entry.a.hosts, "other host"));
  entry.scope = "A is the typical other host, and the intervals allow for how much hosts differ.";
  warn_of_untimed_calls("B", totals, entry);
  return entry;
}

void HostsAgainstPeers::add_curves(DiffEntry& entry, const FleetTotals& totals) const {
  if (!wants_curves_) return;
  entry.a.curve = quantile_curve(pooled_.distribution());
  entry.b.curve = quantile_curve(totals.latency.distribution());
}

}  // namespace microflow
