// Compares one function's latencies on two sets of hosts. The host is the unit of evidence: however
// many calls it has, it is one sample of what a build or a place is like.
#pragma once

#include <functional>

#include "fleet/tally.h"
#include "model/results/diff_result.h"
#include "stats/peer_group.h"

namespace microflow {

struct HostSide {
  std::map<std::string, const FleetTotals*> hosts;  // each has calls
  // Reads a host's latencies again, by stretches of time. It is for a side with no other host.
  std::function<std::vector<PooledLatency>(const FleetTotals&)> read_stretches;
};

struct HostComparisonOptions {
  ComparisonOptions comparison;
  bool wants_curves = false;
};

// Neither side may be empty. The entry has no names yet.
DiffEntry compare_hosts(HostSide a, HostSide b, const HostComparisonOptions& options);

// For comparing many single hosts with the same peers, of which there must be two besides the host.
class HostsAgainstPeers {
 public:
  HostsAgainstPeers(const HostSide& peers, const HostComparisonOptions& options);

  DiffEntry compare(const std::string& host, const FleetTotals& totals) const;
  // This is slow, so it is left for the entries that are shown.
  void add_curves(DiffEntry& entry, const FleetTotals& totals) const;

 private:
  const HostSide& peers_;
  bool wants_curves_;
  PeerGroup group_;
  PooledLatency pooled_;
};

}  // namespace microflow
