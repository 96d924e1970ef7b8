// Hides the part of a recording that lies outside a range of time, or in runs that are not wanted.
//
// SQLite looks for a name among the temporary views first. So views that have the tables' names
// narrow what every reader sees, and the file is not changed.
#pragma once

#include <functional>

#include "base/wall_time.h"
#include "recording/recording.h"

namespace microflow {

// Leaves the intervals whose middles are in the range, and the calls and stalls that overlap it.
// `wants` is asked about each run that has anything left. Returns whether any run remains. Call
// this at most once for a recording.
bool narrow(Recording& recording, const TimeRange& range,
            const std::function<bool(const Run&)>& wants = {});

}  // namespace microflow
