// `record --tail`: keeps the slowest calls, each with the causes of its time and with its callers.
#pragma once

#include <deque>

#include "os/clock_pairing.h"
#include "record/capture/call_store.h"
#include "record/tail/callers.h"
#include "record/tail/kernel_events.h"
#include "record/tail/snapshot_taker.h"
#include "record/tail/stack_accountant.h"
#include "record/tail/tail_keeper.h"
#include "record/uprobes/uprobe_backend.h"

namespace microflow {

// Only the session's thread may use it.
class TailWatcher {
 public:
  TailWatcher(const RecordOptions& options, const std::vector<FunctionPlan>& plans,
              UprobeBackend& backend, CallStore& store, ObjectCache& objects, Progress& progress);

  // Call it every few milliseconds.
  void tick(int64_t run_began_ns);
  // Stacks are sampled until this says otherwise.
  void set_paused(bool is_paused);
  // The governor's thread calls this when the probes go in or have come out.
  void set_probed(bool is_probed);
  void add(CapturedCall captured, int64_t run_began_ns);
  // Counts the interval's slow calls into it, so call this before it is stored.
  void on_interval(Interval& interval);
  // Call it after the last interval, when the sink has stopped.
  void finish(RecordingWriter& writer, int64_t run_began_ns);
  size_t kept() const;
  // A line for each function, each after a line break.
  std::string status_rows() const;

 private:
  std::vector<mf_span> add_causes_and_callers(const CapturedCall& captured, int64_t latency_ns,
                                              Tail& tail);
  ProbeFloor floor_of(size_t function, int cpu);
  void store_watches();
  void start_tracing();
  void start_sampling(ObjectCache& objects);
  bool is_our_fault(const Tail& tail, const std::vector<mf_span>& spans,
                    const mf_timeline_event& event) const;

  const RecordOptions& options_;
  const std::vector<FunctionPlan>& plans_;
  UprobeBackend& backend_;
  CallStore& store_;
  Progress& progress_;
  CallerFinder callers_;
  KernelEvents events_;
  std::optional<ThreadSampler> sampler_;
  std::optional<StackAccountant> accountant_;
  ClockPairing clocks_;
  // The offset to perf's clock, by the ID of the last sample before it was measured.
  std::map<uint64_t, int64_t> offsets_;
  std::deque<TailKeeper> keepers_;
  std::map<std::pair<int, FloorKind>, ProbeFloor> floors_;
  int64_t floors_since_ns_ = 0;
  size_t backlog_ = 0;
  std::optional<SnapshotTaker> snapshots_;
};

}  // namespace microflow
