#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "view/diff_output.h"
#include "view/imported_output.h"
#include "view/imported_summary.h"
#include "view/table.h"
#include "view/text/latency_text.h"

namespace microflow {
namespace {

constexpr uint64_t kLeastValuesToChart = 20;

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

}  // namespace

std::string imported_text(const Imported& imported, const std::vector<Quantile>& quantiles) {
  std::string text = paragraph(trim(imported_origin(imported)), 0, 2);
  for (const ImportedSeries& series : imported.series)
    text += '\n' + imported_series_text(series, quantiles);
  return text;
}

}  // namespace microflow
