#include "record/tail/snapshot_taker.h"

#include "base/error.h"
#include "base/units.h"
#include "os/cpu_set.h"
#include "paths/pt/pt_paths.h"
#include "record/uprobes/ring_reader.h"
#include "recording/summary.h"
#include "recording/tail_store.h"

namespace microflow {

SnapshotTaker::SnapshotTaker(const BpfCollector& collector, const PtOptions& options)
    : session_(options),
      worker_([this, &collector](const std::stop_token& stop) { serve(collector, stop); }) {}

void SnapshotTaker::serve(const BpfCollector& collector, const std::stop_token& stop) {
  constexpr int kWaitMs = 20;
  try_run_at_real_time_priority();
  bool is_too_late = false;
  RingReader triggers(collector.triggers_fd(), [&](ByteView bytes) {
    if (!is_too_late) session_.on_slow_call(load<uint64_t>(bytes).value_or(0));
    return true;
  });
  const auto wakes = shared(collector.control().wakes_tracer);
  for (wakes = 1; !stop.stop_requested();) {
    is_too_late = session_.tend();
    // Poll often while perf copies a snapshot: until we see the copy end, gaps in the trace are
    // blamed on it.
    triggers.read(is_too_late ? 0 : session_.is_copying() ? 1 : kWaitMs);
  }
  files_ = session_.finish();
}

void SnapshotTaker::finish(RecordingWriter& writer, const std::string& path, int64_t before_ns,
                           Progress& progress) {
  progress.status("decoding Intel PT");
  writer.commit();
  // If decoding fails, only warn: the recording is worth having without the paths.
  try {
    worker_.stop();
    for (const std::string& warning : session_.warnings()) progress.warn(warning);
    Recording recording(path);
    std::vector<FunctionSummary> functions = summarize(recording);
    MissingPaths missing;
    for (const PtFile& file : files_)
      missing.merge(add_pt_paths(own_path_of(file.fd.get()), functions, before_ns, file.blackouts));
    for (const FunctionSummary& function : functions) {
      for (const Tail& tail : function.tails) {
        if (!tail.path) continue;
        store_path(writer.database(), tail.call, *tail.path);
        missing.erase(tail.call);
      }
    }
    if (!missing.empty()) {
      progress.warn(fmt::format("no trace of {}; for the first, {}",
                                count_of(missing.size(), "slow call"), missing.begin()->second));
    }
  } catch (const Error& error) {
    progress.warn(fmt::format("the Intel PT trace is lost: {}", error.what()));
  }
}

}  // namespace microflow
