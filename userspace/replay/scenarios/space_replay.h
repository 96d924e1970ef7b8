// Checks, traces and times the calls of one address space.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "measure/timing.h"
#include "replay/memory/alignment.h"
#include "replay/memory/patched_memory.h"
#include "replay/scenarios/code_kinds.h"

namespace microflow {

// One pass over the calls.
struct Experiment {
  std::string name;
  // Each call's state. Without it, the machine is left as the calls before have left it.
  std::function<const Conditions&(std::mt19937_64&)> conditions;
  std::optional<CodeLayout> layout;
  std::optional<uint64_t> stack_offset;
  Purpose purpose = Purpose::kTime;
};

Experiment in_state(std::string name, const Conditions& conditions);

struct Measurement {
  const Subject* subject = nullptr;
  double ticks = 0;    // including the timer's own cost
  uint32_t calls = 1;  // in that time
  bool is_disturbed = false;
  std::string refusal;         // if this experiment could not time it
  std::vector<double> counts;  // for each of the run's counters, if they were read
};

// One timing of a traced call in that state. `seed` chooses among the states that it allows.
TimingRequest plan_request(const CheckedCall& call, const Footprint& footprint,
                           const Conditions& conditions, Recipes recipes, uint64_t seed);

// The calls that one function received in one address space.
class SpaceReplay {
 public:
  SpaceReplay(const Function& function, RecordedObjects& objects, Recording& recording,
              std::vector<Subject*> subjects);

  // From now on, the calls go to that build. Fails, with the reason, if it cannot be loaded.
  void load(const Build& build, const RecordedLibraries& libraries);
  PatchedMemory& build() const { return *patched_; }
  // Gives the build another of its code alignments, for the next run.
  void realign(int run);
  const std::vector<Mapping>& mappings() const { return memory_->mappings(); }

  // Gives each call its verdict. Those that fail take no further part.
  void check(const std::function<void()>& on_call);
  // Drops the calls that have been given a failing verdict since check().
  void drop_failed_calls();
  // Gives each call its footprint. Returns why some could not be traced, and how many.
  std::map<std::string, uint64_t> trace(const std::vector<CacheRule>& rules,
                                        const std::function<void()>& on_call);
  const std::vector<Subject*>& subjects() const { return subjects_; }
  // Of the calls that trace() has traced.
  const CodeKinds& code_kinds() const { return code_kinds_; }
  Workload workload() const;

  // Starts a fresh process, which lasts until the next or until rest().
  void begin_run(const std::vector<Experiment>& experiments, Recipes recipes,
                 const CounterEvents& counted = {});
  void rest();
  std::vector<Measurement> measure(const Experiment& experiment,
                                   const std::vector<Subject*>& subjects, uint64_t seed);
  // Of a layout that a run has had.
  size_t moved_callees(const CodeLayout& layout) const { return moved_.at(layout).callee_count(); }
  std::vector<Address> take_samples() { return session_->take_samples(); }
  const TimingSession& session() const { return *session_; }
  // Null unless the run has any.
  const CounterGroup* counters() const { return counters_ ? &*counters_ : nullptr; }

 private:
  std::vector<LineSource> line_sources(const std::vector<CacheRule>& rules);
  MemorySource& source() const;

  const Function& function_;
  RecordedObjects& objects_;
  Recording& recording_;
  std::vector<Subject*> subjects_;
  std::unique_ptr<RecordedMemory> memory_;
  std::unique_ptr<PatchedMemory> patched_;
  std::set<Address> code_;
  std::set<Address> code_when_checked_;
  std::map<CodeLayout, MovedCode> moved_;
  CodeKinds code_kinds_;
  Recipes recipes_;

  std::optional<CounterGroup> counters_;
  std::optional<TimingSession> session_;
};

}  // namespace microflow
