// What runs inside each of the recorder processes of `watch`.
#pragma once

#include "record/plan/options.h"
#include "watch/channel.h"

namespace microflow {

// Records the target into one file after another, and asks the channel for each file's name. It
// ends when the target has exited or called exec, at a signal, when the channel is closed, or after
// some hundreds of files.
// `options.output` names an earlier recording, whose thresholds it starts with, or is empty.
// It records nothing unless the target still runs `program`, since another recorder has any other.
void record_in_rotation(RecordOptions options, FileId program, const WatchChannel& channel);

}  // namespace microflow
