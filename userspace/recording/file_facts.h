#pragma once

#include <string>

#include "recording/recording.h"

namespace microflow {

// Whether it is for Recording to read, or to say what is wrong with. Anything else may be imported.
bool looks_like_recording(const std::string& path);

// Empty if the object has none.
std::string build_id_of(Recording& recording, RowId object);

}  // namespace microflow
