#pragma once

#include <optional>

#include "base/progress.h"
#include "base/worker.h"
#include "collect/bpf_collector.h"
#include "recording/writer.h"
#include "tail/pt_recorder.h"

namespace microflow {

// Asks for an Intel PT snapshot at each slow call. It has its own thread and its own signal from
// BPF, since the trace is overwritten within milliseconds.
class SnapshotTaker {
 public:
  SnapshotTaker(const BpfCollector& collector, const PtOptions& options);

  // Decodes the snapshots, and adds paths to the slow calls of the recording at `path`.
  void finish(RecordingWriter& writer, const std::string& path, int64_t before_ns,
              Progress& progress);

 private:
  PtRecorder recorder_;
  Worker worker_;
};

}  // namespace microflow
