// The statistics and phrases that the text, JSON and HTML reports on an imported file share.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "import/imported.h"

namespace microflow {

struct ImportedMoments {
  std::optional<double> mean_ns;
  std::optional<double> deviation_ns;
};

// Returns the mean and the standard deviation. Neither is known for a histogram.
ImportedMoments moments_of(const Latencies& latencies);

// Returns the minimum or the maximum latency, if it is known. It is not known for means of batches,
// whose extremes say nothing about any single call.
std::optional<double> extreme_of(const Latencies& latencies, bool is_max);

std::string bucket_in_words(const Bounds& bucket);

// Returns a quantile's value and its 95% interval, or "-" and the reason why there is no value.
std::pair<std::string, std::string> quantile_in_words(const Latencies& latencies, double fraction);

// Names the file and its format, and says where and when it was made.
std::string imported_origin(const Imported& imported);

// Says what the series consists of, with its mean and anything that was omitted from it.
std::string series_basis(const ImportedSeries& series);

}  // namespace microflow
