// Formats the path of a slow call, as text and as JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "model/tail.h"

namespace microflow {

// Says where the path came from and where it diverges from a typical call's, and shows its call
// tree in at most about 30 lines.
std::string path_text(const CallPath& path, size_t indent = 4);

// Returns an object with "source", "unit", "coverage" and "parting" (the divergence). The call's
// frames are in "frames", and the thread's earlier frames are in "history".
nlohmann::ordered_json path_json(const CallPath& path);

}  // namespace microflow
