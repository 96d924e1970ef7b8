// `record --probes patch`: the stubs in all recorded processes.
#pragma once

#include "base/progress.h"
#include "os/cpu_set.h"
#include "record/backend/process_table.h"
#include "record/patch/patched_process.h"
#include "record/plan/options.h"

namespace microflow {

// Stubs time calls by themselves. They call the BPF program for one that is sampled or slow, so the
// uprobe back end drives this along with its own probes. Without patched functions, it does
// nothing.
class PatchSet {
 public:
  // If the options ask for it, this marks as patched those of the plans that can be, and gives the
  // others a note. `command` is null unless it is the target.
  PatchSet(const RecordOptions& options, const std::shared_ptr<const Process>& target,
           std::vector<FunctionPlan>& plans, ObjectCache& objects, LaunchedCommand* command);
  PatchSet(const PatchSet&) = delete;
  PatchSet& operator=(const PatchSet&) = delete;
  ~PatchSet();

  // The first group of methods is for the session's thread.

  // Call it for each new BPF program. One set serves many recordings of a process, since its pages
  // can never be taken out again.
  void begin_recording();
  // Patches the processes that are new, and the places that calls have returned to unseen. It also
  // keeps the stubs from going idle, so call it every few milliseconds.
  void tend(const ProcessTable& processes, Progress& progress);
  // The programs that have come to need a uprobe on their doorbell.
  Objects take_programs() { return std::exchange(new_programs_, {}); }
  // The functions whose calls have begun to return to a place where no jump fits.
  std::vector<size_t> take_unpaired_functions() { return std::exchange(unpaired_functions_, {}); }
  // This also passes on the thresholds that have been set since it was last called.
  void set_hit_cost(double hit_ns);
  // A call that takes at least `slow_ns` is slow. With 0, each that is the slowest so far is.
  void set_slow_threshold(size_t function, uint64_t slow_ns);
  // Empties that set of histograms into the interval, and adds the counts since the last.
  void read_into(Interval& interval, const std::vector<FunctionPlan>& plans, uint32_t set);
  CpuSet take_active_cpus();

  // Any thread may call the rest. Most are as in ProbeSwitch or SampleSource.

  bool is_patched(size_t function) const { return plans_.at(function).is_patched(); }
  CallCounts counts(size_t function) const;
  void set_threshold(size_t function, uint64_t threshold);
  // BPF hears of every call of the function until this is called with none.
  void report_all_calls(std::optional<size_t> function);
  void set_armed(bool is_armed);
  void admit_calls(bool admits);
  int64_t begin_period(int64_t cost_limit_ns);
  int64_t period_cost_ns() const;
  uint64_t calls_in_flight() const;
  void drop_dead_calls();
  void give_up_on_calls();
  void use_histogram_set(uint32_t set);

 private:
  struct Member {
    std::shared_ptr<PatchedProcess> patched;
    std::vector<uint64_t> hits_before_period;  // by CPU
    std::set<std::pair<size_t, uint64_t>> known_return_sites;
    int reads_since_end = 0;
  };

  // Calls a second, as an average that forgets the past.
  struct CallRate {
    int64_t time_ns = 0;
    int64_t admitted_ns = 0;
    uint64_t entries = 0;
    double calls = 0;
    double seconds = 0;
    double admitted_seconds = 0;  // those in which calls were seen
  };

  struct FunctionState {
    CallCounts counted_elsewhere;  // by the recorder, or in processes that have ended
    CallCounts reported;
    CallRate rate;
    uint64_t sample_threshold = 0;
    uint64_t slow_ns = 0;
    bool has_unpatched_return = false;
  };

  void add(std::shared_ptr<PatchedProcess> patched);
  void patch_new_processes(const ProcessTable& processes, Progress& progress);
  void patch_return_sites(Member& member);
  // These need the mutex.
  void write_settings(const Member& member) const;
  void write_settings() const;
  CallCounts total_counts(size_t function) const;
  int64_t cost_ns() const;
  double mean_ring_ns() const;
  int64_t admitted_ns() const;
  double sampling_share(double budget) const;

  const RecordOptions& options_;
  std::shared_ptr<const Process> target_;
  std::vector<FunctionPlan> plans_;
  ObjectCache& objects_;
  Objects new_programs_;
  std::vector<size_t> unpaired_functions_;
  std::map<uint32_t, ProgramImage> tried_;  // by the process's number
  std::map<int, uint64_t> hits_seen_;       // by CPU
  bool has_warned_ = false;

  // Only the session's thread changes the list of members, so it may read it without the mutex.
  mutable std::mutex mutex_;
  std::vector<Member> members_;
  std::vector<FunctionState> functions_;
  std::optional<size_t> fully_reported_;
  double hit_ns_ = 0;
  int64_t admitted_before_ns_ = 0;
  int64_t admission_changed_ns_ = 0;
  uint32_t histogram_set_ = 0;
  bool is_armed_ = false;
  bool is_admitting_ = false;
};

}  // namespace microflow
