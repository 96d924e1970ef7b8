#include "import/bpftrace_maps.h"

#include "base/units.h"
#include "import/formats.h"
#include "import/written_time.h"

namespace microflow {

void BpftraceMaps::add_print(const std::string& name, const std::vector<Bucket>& buckets) {
  Prints& prints = maps_[name];
  if (maps_.size() > kMostImportedSeries)
    fail("there are over {} histograms", format_count(kMostImportedSeries));
  prints.as_printed.add(buckets);
  if (!prints.only_grows) return;
  std::map<std::pair<double, double>, double> counts;
  for (const Bucket& bucket : buckets) counts[{bucket.low, bucket.high}] += bucket.count;
  auto added = counts;
  for (const auto& [edges, count] : prints.latest) {
    if ((added[edges] -= count) < 0) prints.only_grows = false;
  }
  if (!prints.only_grows) return;
  std::vector<Bucket> growth;
  growth.reserve(added.size());
  for (const auto& [edges, count] : added) growth.push_back({edges.first, edges.second, count});
  prints.growth.add(growth);
  prints.latest = std::move(counts);
}

void BpftraceMaps::finish(const ImportOptions& options, Imported& into) const {
  into.format = "bpftrace";
  for (const auto& [name, prints] : maps_) {
    const std::string map = name.substr(0, name.find('['));
    // A map named "@s" is more often just a short name than a count of seconds.
    const auto named = options.unit || map == "@s" ? std::nullopt : unit_in_title(map);
    into.add_note(named ? fmt::format("{} is taken to count {}, by its name; --unit changes that.",
                                      map, named->name)
                        : unit_note(options));
    if (prints.as_printed.intervals() > 1) {
      into.add_note(fmt::format(
          "{} was printed more than once, and is taken {}to have been cleared in between.", map,
          prints.only_grows ? "not " : ""));
    }
    into.series.push_back((prints.only_grows ? prints.growth : prints.as_printed)
                              .finish(name, named.value_or(options.unit.value_or(TimeUnit()))));
  }
}

}  // namespace microflow
