#pragma once

#include <optional>

#include "base/progress.h"
#include "base/worker.h"
#include "paths/pt/pt_session.h"
#include "record/uprobes/bpf_collector.h"
#include "recording/writer.h"

namespace microflow {

// Asks for an Intel PT snapshot at each slow call. The trace is overwritten within milliseconds, so
// this has its own thread and its own ring buffer from BPF. Only the session's thread may call its
// methods.
class SnapshotTaker {
 public:
  SnapshotTaker(const BpfCollector& collector, const PtOptions& options);

  // Decodes the snapshots, and adds paths to the slow calls of the recording at `path`.
  void finish(RecordingWriter& writer, const std::string& path, int64_t before_ns,
              Progress& progress);

 private:
  void serve(const BpfCollector& collector, const std::stop_token& stop);

  // These two belong to the worker thread until it has stopped.
  PtSession session_;
  std::vector<PtFile> files_;
  Worker worker_;
};

}  // namespace microflow
