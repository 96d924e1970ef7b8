// This CPU's parameters for the model, measured on the calling thread's CPU.
//
// Those of the core itself never change, so they are kept in the user's cache directory. They are
// kept only if the core's other thread was idle, since a busy one takes half of most structures.
#pragma once

#include <string>

#include "explain/core/core_parameters.h"
#include "measure/calibration.h"

namespace microflow {

struct MeasuredCore {
  CoreParameters parameters;
  Calibration calibration;
  bool was_shared = false;  // so the parameters may be those of half a core
};

// It waits up to `patience_ns` for a free core if the cache is empty, on top of `own_core`'s.
MeasuredCore measure_core(OwnCore& own_core, int64_t patience_ns);

// Each whole-numbered parameter that is measured, by the name that the cache and --json give it.
std::vector<std::pair<const char*, uint32_t>> measured_parameters(const CoreParameters& core);

// The cache's format. A text that is damaged, or is from another version, gives nullopt.
std::string core_cache_text(const CoreParameters& core);
std::optional<CoreParameters> read_core_cache(std::string_view text, CoreParameters core);

}  // namespace microflow
