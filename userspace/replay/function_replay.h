#pragma once

#include "replay/build_trial.h"
#include "replay/calibration.h"
#include "replay/counting.h"
#include "replay/recorded_memory.h"
#include "replay/replay.h"
#include "replay/timer.h"

namespace microflow {

// What the replays of all of a recording's functions share.
struct ReplayContext {
  const ReplayOptions& options;
  Recording& recording;
  Progress& progress;
  RecordedObjects objects;
  Counting counting;
  BuildFiles builds;
  TickRate tick_rate;
  OwnCore own_core;
  std::vector<double> widths;              // of the core, while calls were timed
  std::optional<Calibration> calibration;  // once it has been needed
};

// Checks, traces, fits and times the calls of `replayed.production`.
void replay_function(ReplayContext& context, FunctionReplay& replayed, ReplayResult& result);

}  // namespace microflow
