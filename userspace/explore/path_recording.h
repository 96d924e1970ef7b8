// A recording whose calls are solved inputs.
#pragma once

#include "explore/mix.h"
#include "explore/path_timer.h"
#include "recording/writer.h"

namespace microflow {

// `paths` are those that can be replayed, by their numbers. Each learns its first call's id.
// Returns how many calls there are.
uint64_t write_paths(RecordingWriter& writer, const Program& program,
                     const std::vector<KeptPath*>& paths, const std::set<Address>& code_used,
                     const Mix& mix, PathTimer& timer);

}  // namespace microflow
