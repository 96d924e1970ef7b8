#include "recording/timeline.h"

#include <algorithm>
#include <map>

namespace microflow {

std::vector<TimeSlice> read_timeline(Recording& recording, const Function& function,
                                     size_t most_slices) {
  struct Place {
    size_t slice = 0;
    double weight = 1;
  };

  Database& database = recording.database();
  const double shortest_ns =
      recording.times(function.run).duration_ns / static_cast<double>(most_slices);
  std::vector<TimeSlice> slices;
  std::map<RowId, Place> places;
  for (Rows row = database.query("SELECT id, start_ns, duration_ns, admitted_ns FROM intervals "
                                 "WHERE run = ? AND duration_ns > 0 ORDER BY start_ns",
                                 function.run);
       row.next();) {
    const RowId id = row.integer();
    const auto start_ns = static_cast<double>(row.count());
    const auto duration_ns = static_cast<double>(row.count());
    const auto admitted_ns = static_cast<double>(row.count());
    if (slices.empty() || slices.back().end_ns - slices.back().start_ns >= shortest_ns)
      slices.push_back({start_ns});
    slices.back().end_ns = std::max(slices.back().end_ns, start_ns + duration_ns);
    slices.back().was_probed |= admitted_ns > 0;
    places[id] = {slices.size() - 1,
                  admitted_ns > 0 ? std::max(1.0, duration_ns / admitted_ns) : 1};
  }
  for (Rows row = database.query(
           "SELECT interval, min_ns, max_ns, buckets, floor_ns FROM histograms WHERE function = ?",
           function.id);
       row.next();) {
    const auto place = places.find(row.integer());
    if (place == places.end()) continue;
    const uint64_t min = row.count();
    const uint64_t max = row.count();
    const Histogram raw = Histogram::decode(row.blob(), min, max);
    slices[place->second.slice].latency.add(raw, row.real(), place->second.weight);
  }
  return slices;
}

}  // namespace microflow
