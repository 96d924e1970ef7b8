#include "view/imported_summary.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "view/diff_output.h"

namespace microflow {

ImportedMoments moments_of(const Latencies& latencies) {
  const Ecdf& pooled = latencies.pooled();
  if (pooled.empty() || latencies.kind() == ValueKind::kBuckets) return {};
  const auto average = [&](const auto& term) {
    double sum = 0;
    for (size_t index = 0; const double ns : pooled.values()) {
      sum += term(ns) * (pooled.weight_of_first(index + 1) - pooled.weight_of_first(index));
      ++index;
    }
    return sum / pooled.total_weight();
  };
  const double mean = average([](double ns) { return ns; });
  const double count = latencies.effective_count();
  if (count < 2) return {mean};
  return {mean, std::sqrt(average([&](double ns) { return (ns - mean) * (ns - mean); }) * count /
                          (count - 1))};
}

std::optional<double> extreme_of(const Latencies& latencies, bool is_max) {
  if (latencies.pooled().empty() || latencies.kind() == ValueKind::kBatchMeans) return std::nullopt;
  const Bounds extent = latencies.extent_of(latencies.pooled().quantile(is_max ? 1 : 0));
  const double ns = is_max ? extent.high : extent.low;
  return std::isfinite(ns) && ns >= latencies.uncertainty_ns() ? std::optional(ns) : std::nullopt;
}

std::string bucket_in_words(const Bounds& bucket) {
  if (std::isinf(bucket.high)) return format_duration(bucket.low) + " or more";
  if (bucket.low == bucket.high) return format_duration(bucket.low);
  return format_duration(bucket.low) + " to " + format_duration(bucket.high);
}

std::pair<std::string, std::string> quantile_in_words(const Latencies& latencies, double fraction) {
  if (!latencies.reaches(fraction)) {
    return {"-", latencies.kind() == ValueKind::kBatchMeans
                     ? "means of batches show no tail"
                     : fmt::format("takes {} values", format_count(samples_needed(fraction)))};
  }
  const auto bounds = quantile_bounds(latencies, fraction);
  const std::string interval =
      !bounds ? ""
      : std::isinf(bounds->high)
          ? bucket_in_words(*bounds)
          : format_fine_duration(bounds->low) + " to " + format_fine_duration(bounds->high);
  const Bounds bucket = latencies.extent_of(latencies.unchecked_quantile(fraction));
  if (latencies.is_coarse()) return {bucket_in_words(bucket), interval};
  const auto ns = latencies.quantile(fraction);
  return {ns ? format_fine_duration(*ns) : format_unresolved(latencies.uncertainty_ns()), interval};
}

std::string imported_origin(const Imported& imported) {
  std::string origin = imported.format;
  if (!imported.build.empty()) origin += " of " + imported.build;
  if (!imported.host.empty()) origin += ", on " + imported.host;
  if (!imported.date.empty()) origin += ", " + imported.date;
  return fmt::format("{}: {}. {}", imported.path, origin, join(imported.notes, " "));
}

std::string series_basis(const ImportedSeries& series) {
  std::string text =
      series.latencies.basis() +
      (series.latencies.kind() == ValueKind::kPerCall ? ", with per-call values." : ".");
  const auto [mean_ns, deviation_ns] = moments_of(series.latencies);
  if (mean_ns) text += fmt::format(" The mean is {}", format_fine_duration(*mean_ns));
  if (mean_ns)
    text += deviation_ns ? fmt::format(", and the standard deviation {}.",
                                       format_fine_duration(*deviation_ns))
                         : ".";
  for (const Omission& omission : series.omissions)
    text += fmt::format(" It has {}.", omission.text);
  return text;
}

}  // namespace microflow
