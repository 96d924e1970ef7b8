#include "view/imported_output.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "view/diff_output.h"
#include "view/html_curves.h"
#include "view/html_page.h"
#include "view/json_document.h"
#include "view/latency_text.h"
#include "view/table.h"

namespace microflow {
namespace {

constexpr uint64_t kLeastValuesToChart = 20;

struct ImportedMoments {
  std::optional<double> mean_ns;
  std::optional<double> deviation_ns;
};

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

// The least and the greatest mean say nothing of any call.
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

// The value, and its interval or why there is none.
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
  return {ns ? format_fine_duration(*ns) : "<" + format_duration(latencies.uncertainty_ns()),
          interval};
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

std::string wide_buckets_text(const Latencies& latencies) {
  constexpr size_t kMostBucketsListed = 40;
  const Ecdf& pooled = latencies.pooled();
  if (pooled.values().size() > kMostBucketsListed) return "";
  Table table("rr");
  for (const double value : pooled.values()) {
    const double count = pooled.weight_up_to(value) - pooled.weight_below(value);
    table.add_row({bucket_in_words(latencies.extent_of(value)), format_count(std::llround(count)),
                   format_percentage(count / pooled.total_weight())});
  }
  return '\n' + table.render();
}

std::string imported_series_text(const ImportedSeries& series,
                                 const std::vector<Quantile>& quantiles) {
  const Latencies& latencies = series.latencies;
  std::string text = paragraph(series.name, 0) + paragraph(series_basis(series));
  if (latencies.count() == 0) return text;
  Table table("lrl");
  table.add_row({"", "latency", "95% interval"});
  const auto add_extreme = [&](const char* name, bool is_max) {
    const auto ns = extreme_of(latencies, is_max);
    if (ns && !latencies.is_coarse()) table.add_row({name, format_fine_duration(*ns)});
  };
  add_extreme("min", false);
  for (const auto& [name, fraction] : quantiles) {
    const auto [value, remark] = quantile_in_words(latencies, fraction);
    table.add_row({name, value, remark});
  }
  add_extreme("max", true);
  text += '\n' + table.render();
  if (latencies.is_coarse()) return text + wide_buckets_text(latencies);
  if (latencies.kind() == ValueKind::kBatchMeans || latencies.count() < kLeastValuesToChart)
    return text;
  return text + '\n' + histogram_chart(latencies.distribution());
}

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
  // Every report has these keys.
  for (const char* key : {"abandoned", "unpaired", "lost", "probed_time_fraction", "probe_floor_ns",
                          "captured", "verified"})
    json[key] = nullptr;
  return json;
}

}  // namespace

std::string imported_text(const Imported& imported, const std::vector<Quantile>& quantiles) {
  std::string text = paragraph(trim(imported_origin(imported)), 0, 2);
  for (const ImportedSeries& series : imported.series)
    text += '\n' + imported_series_text(series, quantiles);
  return text;
}

std::string imported_json(const Imported& imported, const std::vector<Quantile>& quantiles) {
  Json functions = Json::array();
  for (const ImportedSeries& series : imported.series)
    functions.push_back(imported_series_json(series, quantiles));
  const DiffInput input{imported.path, imported.format, imported.date, imported.host,
                        imported.cpu,  imported.build,  imported.notes};
  return json_document({{"input", input_json(input)}, {"functions", std::move(functions)}});
}

std::string imported_html(const Imported& imported, const std::vector<Quantile>& quantiles) {
  std::vector<PageSection> sections;
  for (const ImportedSeries& series : imported.series) {
    Html tiles;
    for (const auto& [name, fraction] : quantiles) {
      const auto [value, remark] = quantile_in_words(series.latencies, fraction);
      tiles += tile(name, value, remark);
    }
    Html body = footnote(imported_origin(imported)) + footnote(series_basis(series)) +
                styled("div", "tiles", tiles);
    if (std::vector<CurvePoint> curve = quantile_curve(series.latencies); curve.size() > 1) {
      body += curve_cards(
          {{"latency", {}, std::move(curve)}},
          "Bands and ranges are 95% intervals of each quantile, out to the edges of any buckets.");
    }
    sections.push_back({series.name, body});
  }
  return whole_page("report", sections, imported_text(imported, quantiles),
                    "The page holds the names in the imported file.");
}

}  // namespace microflow
