
#include "view/diff_output.h"
#include "view/imported_output.h"
#include "view/imported_summary.h"
#include "view/json_document.h"

namespace microflow {
namespace {

Json imported_series_json(const ImportedSeries& series, const std::vector<Quantile>& extra) {
  const Latencies& latencies = series.latencies;
  Json values;
  Json intervals;
  Json buckets;
  for (const auto& quantiles : {default_quantiles(), extra}) {
    for (const auto& [name, fraction] : quantiles) {
      values[name] = or_null(latencies.quantile(fraction));
      intervals[name] = bounds_json(quantile_bounds(latencies, fraction));
      if (latencies.kind() != ValueKind::kBuckets) continue;
      buckets[name] = latencies.reaches(fraction)
                          ? bounds_json(latencies.extent_of(latencies.unchecked_quantile(fraction)))
                          : Json();
    }
  }
  values["min"] = or_null(extreme_of(latencies, false));
  values["max"] = or_null(extreme_of(latencies, true));
  Json notes = Json::array();
  for (const Omission& omission : series.omissions) notes.push_back(omission.text);
  const auto [mean_ns, deviation_ns] = moments_of(latencies);
  Json json = {{"name", series.name},
               {"values", name_of(latencies.kind())},
               {"completed", latencies.count()},
               {"latency_ns", values},
               {"ci_ns", intervals},
               {"bucket_ns", buckets},
               {"mean_ns", or_null(mean_ns)},
               {"stddev_ns", or_null(deviation_ns)},
               {"notes", notes}};
  // A recording's report has these keys, so they are present here too, as null.
  for (const char* key : {"abandoned", "unpaired", "lost", "probed_time_fraction", "probe_floor_ns",
                          "captured", "verified"})
    json[key] = nullptr;
  return json;
}

}  // namespace

std::string imported_json(const Imported& imported, const std::vector<Quantile>& quantiles) {
  Json functions = Json::array();
  for (const ImportedSeries& series : imported.series)
    functions.push_back(imported_series_json(series, quantiles));
  const DiffInput input{imported.path, imported.format, imported.date, imported.host,
                        imported.cpu,  imported.build,  imported.notes};
  return json_document({{"input", input_json(input)}, {"functions", std::move(functions)}});
}

}  // namespace microflow
