// Small questions about a recording that need no summary of it.
#pragma once

#include <string>

#include "recording/recording.h"

namespace microflow {

// Whether the file should go to Recording, which will read it or say what is wrong with it. Any
// other file may be in a format that can be imported.
bool looks_like_recording(const std::string& path);

// The method and the kinds of instruction by which a function was probed. Two functions for which
// this is equal have the same bias in their probe floors.
std::string probing_of(Recording& recording, const Function& function);

// By function: the latest threshold of each that was recorded with this --tail.
std::map<std::string, int64_t> tail_thresholds_ns(Recording& recording, const std::string& trigger);

// Of its slow calls and stalls. Nothing if it has none, or only those that the recorder caused.
std::optional<int64_t> slowest_event_ns(Recording& recording);

// Empty if the object has none.
std::string build_id_of(Recording& recording, RowId object);

}  // namespace microflow
