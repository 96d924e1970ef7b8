#pragma once

#include <map>
#include <set>
#include <vector>

#include "collect/calibrator.h"
#include "collect/capture.h"
#include "collect/object_cache.h"
#include "collect/sampler.h"
#include "recording/writer.h"

namespace microflow {

// Puts functions, their sampled calls and all that those calls need into a recording.
class CallStore {
 public:
  CallStore(RecordingWriter& writer, RowId run, std::vector<FunctionPlan>& plans,
            const Sampler& sampler);

  void add(CapturedCall captured, int64_t run_began_ns);
  // The two halves of add(), for calls that are kept by other rules. The first is for every call.
  void add_mappings(CapturedCall& captured);
  RowId write(Sample& sample, int64_t run_began_ns);
  // Sets BPF's sampling thresholds.
  void steer(const BpfCollector& collector);
  // Takes the probe floor off the calls added since the last time, and updates weights.
  void settle(const Calibrator& calibrator, int64_t since_ns);

  size_t kept() const { return statuses_.size(); }
  size_t verified() const { return verified_; }
  const std::set<WideningCut>& widening_cuts() const { return widening_cuts_; }

 private:
  struct StoredObject {
    RowId id = 0;
    bool has_contents = false;
  };

  struct Unsettled {
    RowId call;
    FloorKind floor_kind;
    int cpu;
    int64_t raw_latency_ns;
  };

  RowId object_id(const ElfFile& file, bool with_contents);
  void store_debug_files(const Object& object, RowId id);
  RowId space_id(const SpaceIdentity& space);

  RecordingWriter& writer_;
  RowId run_;
  const std::vector<FunctionPlan>& plans_;
  std::vector<Sampler> samplers_;
  std::vector<double> shadow_ns_;  // a moving average for each function
  double backlog_ns_ = 0;
  std::map<FileId, StoredObject> objects_;
  std::map<uint64_t, RowId> spaces_;
  std::vector<Unsettled> unsettled_;
  std::map<RowId, Status> statuses_;
  size_t verified_ = 0;
  std::set<WideningCut> widening_cuts_;
};

}  // namespace microflow
