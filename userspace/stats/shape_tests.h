// Tests of whole distributions. The statistics are the textbook ones, as SciPy's ks_2samp,
// anderson_ksamp, mannwhitneyu and wasserstein_distance give them. The textbook p-values of the
// first two take every call to be independent, so these come from a multiplier bootstrap of blocks.
#pragma once

#include <optional>

#include "stats/latencies.h"

namespace microflow {

// Returns nullopt if the shapes cannot be compared: if a side has wide buckets, or if one has batch
// means and the other single calls.
std::optional<ShapeTests> test_shapes(const Latencies& a, const Latencies& b);

}  // namespace microflow
