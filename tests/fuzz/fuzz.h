// A parser may give a result or an Error. Anything else is a fault.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/bytes.h"
#include "import/formats.h"

#define FUZZ_TARGET(text)                                                   \
  static void fuzz(std::string_view text);                                  \
  extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { \
    fuzz(microflow::as_text({data, size}));                                 \
    return 0;                                                               \
  }                                                                         \
  static void fuzz(std::string_view text)

namespace microflow {

template <typename Parse>
void allowing_errors(Parse parse) {
  try {
    parse();
  } catch (const Error&) {
  }
}

// Whatever is read must also bear the statistics, and not differ from itself.
inline void import_and_compare(std::string_view text, const ImportOptions& options = {}) {
  Imported imported;
  allowing_errors([&] {
    LineReader lines("input", text);
    imported = import_lines(lines, "", options);
  });
  if (imported.series.empty()) return;
  const Latencies& latencies = imported.series.back().latencies;
  latencies.distribution();
  static const ComparisonOptions kQuickly{parse_quantiles("p50,p90"), 0.02, 0, 0.1, false};
  const Comparison comparison = compare({{"", &latencies, &latencies}}, kQuickly).front();
  if (comparison.verdict != Change::kSame && comparison.verdict != Change::kInconclusive)
    std::abort();
  for (const QuantileComparison& each : comparison.quantiles) {
    if (each.interval && !(each.interval->low <= 1 && each.interval->high >= 1)) std::abort();
    if (each.a_ns && !(std::isfinite(*each.a_ns) && *each.a_ns >= 0)) std::abort();
  }
}

}  // namespace microflow
