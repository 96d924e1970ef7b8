// Writes a recording whose calls have the inputs that the search found.
#pragma once

#include "explore/search/mix.h"
#include "explore/search/path_timer.h"
#include "recording/writer.h"

namespace microflow {

// `paths` holds the replayable paths, ordered by path number. Each is given the id of its first
// call in the recording. Returns the number of calls written.
uint64_t write_paths(RecordingWriter& writer, const Program& program,
                     const std::vector<KeptPath*>& paths, const std::set<Address>& code_used,
                     const Mix& mix, PathTimer& timer);

}  // namespace microflow
