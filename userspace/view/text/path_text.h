#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "recording/tail.h"

namespace microflow {

// Where it comes from, where it parts from a typical call's, and its tree in at most some 30 lines.
std::string path_text(const CallPath& path, size_t indent = 4);

// "source", "unit", "coverage", "parting", and every frame: the call's in "frames", and those of
// its thread before it in "history".
nlohmann::ordered_json path_json(const CallPath& path);

// The position of the call's own frame. Those before it are its thread's history.
size_t call_frame_of(const CallPath& path);

}  // namespace microflow
