#include "model/results/fleet_result.h"

#include <algorithm>

namespace microflow {

void FleetTotals::add(const FleetTotals& more) {
  runs += more.runs;
  thinned_runs += more.thinned_runs;
  hosts.insert(more.hosts.begin(), more.hosts.end());
  builds.insert(more.builds.begin(), more.builds.end());
  cpus.insert(more.cpus.begin(), more.cpus.end());
  probings.insert(more.probings.begin(), more.probings.end());
  first_unix_ns = std::min(first_unix_ns, more.first_unix_ns);
  last_unix_ns = std::max(last_unix_ns, more.last_unix_ns);
  duration_ns += more.duration_ns;
  probed_ns += more.probed_ns;
  admitted_ns += more.admitted_ns;
  overhead_ns += more.overhead_ns;
  counts += more.counts;
  latency.add(more.latency);
}

}  // namespace microflow
