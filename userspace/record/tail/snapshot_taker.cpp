#include "tail/snapshot_taker.h"

#include "base/cpu_set.h"
#include "base/error.h"
#include "base/units.h"
#include "collect/ring_reader.h"
#include "recording/tail_store.h"
#include "tail/call_paths.h"

namespace microflow {

SnapshotTaker::SnapshotTaker(const BpfCollector& collector, const PtOptions& options)
    : recorder_(options),
      worker_([this, &collector, plenty = options.max_snapshots / 2](const std::stop_token& stop) {
        constexpr int kWaitMs = 20;
        try_run_at_real_time_priority();
        bool is_wanted = false;
        uint64_t taken = 0;
        uint64_t slowest_ns = 0;
        // The second half of the snapshots is saved for calls that are the slowest so far.
        RingReader triggers(collector.triggers_fd(), [&](ByteView bytes) {
          const uint64_t latency_ns = load<uint64_t>(bytes).value_or(0);
          is_wanted |= taken < plenty || latency_ns > slowest_ns;
          slowest_ns = std::max(slowest_ns, latency_ns);
          return true;
        });
        const auto wakes = shared(collector.control().wakes_tracer);
        for (wakes = 1; !stop.stop_requested();) {
          triggers.read(kWaitMs);
          if (std::exchange(is_wanted, false) && recorder_.snapshot()) ++taken;
        }
      }) {}

void SnapshotTaker::finish(RecordingWriter& writer, const std::string& path, int64_t before_ns,
                           Progress& progress) {
  progress.status("decoding Intel PT");
  writer.commit();
  // The rest of the recording is worth having without them.
  try {
    worker_.stop();
    const std::string perf_data = recorder_.finish();
    for (const std::string& warning : recorder_.warnings()) progress.warn(warning);
    Recording recording(path);
    std::vector<FunctionSummary> functions = summarize(recording);
    const MissingPaths missing = add_pt_paths(perf_data, functions, before_ns);
    if (!missing.empty()) {
      progress.warn(fmt::format("no trace of {}; for the first, {}",
                                count_of(missing.size(), "slow call"), missing.begin()->second));
    }
    for (const FunctionSummary& function : functions) {
      for (const Tail& tail : function.tails) {
        if (tail.path) store_path(writer.database(), tail.call, *tail.path);
      }
    }
  } catch (const Error& error) {
    progress.warn(fmt::format("the Intel PT trace is lost: {}", error.what()));
  }
}

}  // namespace microflow
