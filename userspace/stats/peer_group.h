// Says whether one host's latency stands out from that of its peers.
//
// Hosts differ a little for reasons that more calls do not average out. So the yardstick is how
// much the peers' quantiles vary: the interval is one that predicts a further peer. Among many
// peers, the median and the median absolute deviation take the place of the mean and the standard
// deviation, so that a few slow hosts cannot hide each other.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stats/comparison.h"

namespace microflow {

class PeerGroup {
 public:
  explicit PeerGroup(ComparisonOptions options)
      : options_(std::move(options)), logs_(options_.quantiles.size()) {}

  void add(const std::string& host, const Distribution& latency);
  // A is the typical peer, and B is `latency`. If the host is in the group, it is no peer of its
  // own.
  Comparison compare(const std::string& host, const Distribution& latency) const;

 private:
  QuantileComparison compare_at(size_t quantile, const std::string& host,
                                const Distribution& latency) const;

  ComparisonOptions options_;
  // For each quantile, its logarithm on each host that has enough calls.
  std::vector<std::map<std::string, double>> logs_;
  double resolutions_ns_ = 0;
  size_t host_count_ = 0;
};

}  // namespace microflow
