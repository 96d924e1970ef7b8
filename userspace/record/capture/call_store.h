// Selects the captured calls that a recording keeps.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "record/backend/floor_source.h"
#include "record/capture/capture.h"
#include "record/capture/sampler.h"
#include "record/capture/sink.h"
#include "target/object_cache.h"

namespace microflow {

// Puts functions, their sampled calls and all that those calls need into a recording. The session's
// thread uses it, and decides which calls are kept. The writing is posted to the sink.
class CallStore {
 public:
  CallStore(Sink& sink, RowId run, std::vector<FunctionPlan>& plans, const Sampler& sampler);

  void add(CapturedCall captured, int64_t run_began_ns);
  // The two halves of add(), for slow calls, which TailWatcher selects. Call add_mappings() for
  // every call, and write() for those that are kept.
  void add_mappings(CapturedCall& captured);
  RowId write(CapturedCall captured, int64_t run_began_ns);
  void remove(RowId call);
  Sink& sink() { return sink_; }

  // Sets the sampling thresholds, so that capturing takes about that share of a CPU at most.
  void steer(SampleSource& samples, double cpu_share);
  // Takes the probe floor off the calls added since the last time, and updates weights.
  void settle(const FloorSource& floors, const Interval& interval, int64_t since_ns);
  // At the end, when all calls are settled: see work_check.h.
  void reject_other_work();

  size_t kept() const { return kept_.size(); }
  size_t verified() const { return verified_; }
  // Call this only after the sink has stopped, because the sink's jobs fill the set.
  const std::set<WideningCut>& widening_cuts() const { return widening_cuts_; }

 private:
  struct StoredObject {
    RowId id = 0;
    bool has_contents = false;
  };

  struct KeptCall {
    size_t function = 0;
    Status status = Status::kVerified;
    int64_t start_ns = 0;
    std::optional<WorkEvidence> evidence;
  };

  struct Unsettled {
    RowId call;
    FloorKind floor_kind;
    int cpu;
    int64_t raw_latency_ns;
  };

  void forget_live_calls(size_t function);
  bool are_calls_far_apart(size_t function);
  // These three run in the sink's jobs.
  RowId object_id(RecordingWriter& writer, const ElfFile& file, bool with_contents);
  RowId space_id(RecordingWriter& writer, const SpaceIdentity& space);
  void write_now(RecordingWriter& writer, CapturedCall& captured);

  Sink& sink_;
  RowId run_;
  const std::vector<FunctionPlan>& plans_;
  Sampler fresh_sampler_;
  std::vector<Sampler> samplers_;
  std::vector<bool> has_held_calls_;
  std::vector<double> shadow_ns_;  // a moving average for each function
  std::vector<double> cpu_ns_;     // likewise
  double backlog_ns_ = 0;
  RowId last_call_ = sink_.writer().last_call();
  std::atomic<int64_t> write_ns_ = 0;  // how long the last call with extra pages took to write
  std::vector<Unsettled> unsettled_;
  std::map<RowId, KeptCall> kept_;
  // By function: an estimate of all its calls, with those made while the probes were out.
  std::map<RowId, double> call_counts_;
  size_t verified_ = 0;

  // Only the sink's jobs use these.
  std::map<FileVersion, StoredObject> objects_;
  std::map<uint64_t, RowId> spaces_;
  std::set<WideningCut> widening_cuts_;
};

}  // namespace microflow
