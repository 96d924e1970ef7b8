#include "base/units.h"
#include "base/wall_time.h"
#include "fuzz.h"
#include "measure/conditions.h"
#include "measure/value_spec.h"
#include "os/cpu_set.h"
#include "os/memory_map.h"
#include "stats/gate.h"

using namespace microflow;

// The small languages of the command line and of /proc.
FUZZ_TARGET(text) {
  allowing_errors([&] { parse_quantiles(text); });
  allowing_errors([&] { parse_gate_limits(text); });
  allowing_errors([&] { parse_duration_ns(text); });
  allowing_errors([&] { parse_percentage(text); });
  allowing_errors([&] { parse_size(text); });
  allowing_errors([&] { parse_wall_time_ns(text, INT64_MAX / 4); });
  allowing_errors([&] { parse_cpu_list(text); });
  allowing_errors([&] { parse_memory_map(text); });
  allowing_errors([&] { parse_alignments(text); });
  allowing_errors([&] {
    Conditions conditions;
    parse_cache(text, conditions);
    conditions.text();
  });
  allowing_errors([&] {
    std::mt19937_64 random;
    ValueSpec(text).at(3, 10, random);
  });
}
