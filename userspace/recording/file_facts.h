// Small questions about a recording that need no summary of it.
#pragma once

#include <string>

#include "recording/recording.h"

namespace microflow {

// Whether the file should go to Recording, which will read it or say what is wrong with it. Any
// other file may be in a format that can be imported.
bool looks_like_recording(const std::string& path);

// Empty if the object has none.
std::string build_id_of(Recording& recording, RowId object);

}  // namespace microflow
