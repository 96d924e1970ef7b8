#include "import/fit_target.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {

Distribution read_fit_target(const std::string& input, const ImportOptions& options,
                             Progress& progress) {
  constexpr double kHighestFitted = 0.9;
  const Imported imported = import_file(split_input_name(input), options);
  const ImportedSeries& series = imported.series.front();
  const Latencies& latencies = series.latencies;
  if (latencies.kind() == ValueKind::kBatchMeans)
    fail("{} holds means of batches, which hide the spread that a fit is made to", input);
  if (imported.series.size() > 1) {
    fail("{0} has {1} sets of latencies; choose one, as in '{0}:{2}'", input,
         imported.series.size(), series.name);
  }
  if (!latencies.reaches(kHighestFitted)) {
    fail("{} has {}, and a fit takes {}", input, count_of(latencies.count(), "value"),
         samples_needed(kHighestFitted));
  }
  if (std::isinf(latencies.extent_of(latencies.unchecked_quantile(1)).high))
    fail("{} has calls in an open-ended bucket; widen the histogram's range", input);
  if (latencies.unchecked_quantile(0.5) < 1)
    fail("most values in {} are under a nanosecond; give them a unit", input);
  if (!imported.notes.empty()) progress.note(printable(input + ": " + join(imported.notes, " ")));
  for (const Omission& omission : series.omissions) progress.warn(input + " has " + omission.text);
  if (latencies.is_coarse()) {
    progress.warn(input +
                  " has wide buckets, so its quantiles are interpolated, and the fit is as rough");
  }
  return latencies.distribution();
}

}  // namespace microflow
