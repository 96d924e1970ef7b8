// `merge`: combines recordings into one, and can strip their data.
#pragma once

#include <string>
#include <vector>

#include "recording/collection.h"
#include "recording/merge/strip.h"

namespace microflow {

struct MergedFile {
  uint64_t size = 0;
  uint64_t runs = 0;
  Strip stripped = Strip::kNothing;
  MemoryHeld memory;
};

struct MergeInput {
  std::string path;
  std::vector<RowId> runs;  // those of runs_with_functions() to copy; empty for all
};

// Writes a new recording with the inputs' runs, each with its own functions and calls, and with any
// ELF files that they share with their folders. With one input, that is a copy. A run that comes
// twice is refused: it would pass for two samples.
MergedFile merge_recordings(const std::vector<MergeInput>& inputs, const std::string& output,
                            Strip level);

// Merges the runs that have anything in the selection, each of them whole. With a label, `output`
// is a folder, which gets a file for each value. Calls `on_written` for each file.
void merge_selection(
    const Selection& selection, const std::string& output, Strip level, Progress& progress,
    const std::function<void(const MergedFile&, const std::string& path)>& on_written);

}  // namespace microflow
