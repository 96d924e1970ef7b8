#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "replay/alignment.h"
#include "replay/patched_memory.h"
#include "replay/timing.h"

namespace microflow {

// One pass over the calls.
struct Experiment {
  std::string name;
  // Each call's state. Without it, the machine is left as the calls before have left it.
  std::function<const Conditions&(std::mt19937_64&)> conditions;
  std::optional<uint64_t> code_offset;
  std::optional<uint64_t> stack_offset;
  Purpose purpose = Purpose::kTime;
};

struct Measurement {
  const Subject* subject = nullptr;
  double ticks = 0;    // including the timer's own cost
  uint32_t calls = 1;  // in that time
  bool is_disturbed = false;
  std::string refusal;         // if this experiment could not time it
  std::vector<double> counts;  // for each of the run's counters, if they were read
};

// One timing of a traced call in that state. `seed` chooses among the states that it allows.
Shot plan_shot(const CheckedCall& call, const Footprint& footprint, const Conditions& conditions,
               Recipes recipes, uint64_t seed);

// The calls that one function received in one address space.
class SpaceReplay {
 public:
  SpaceReplay(const Function& function, RecordedObjects& objects, Recording& recording,
              std::vector<Subject*> subjects);

  // From now on, the calls go to that build. Fails, with the reason, if it cannot be loaded.
  void load(const Build& build, const RecordedLibraries& libraries);
  // Gives the build another of its code alignments, for the next run.
  void realign(int run);
  const std::vector<Mapping>& mappings() const { return memory_->mappings(); }

  // Gives each call its verdict. Those that fail take no further part.
  void check(const std::function<void()>& on_call);
  // Gives each call its footprint. Returns why some could not be traced, and how many.
  std::map<std::string, uint64_t> trace(const std::vector<CacheRule>& rules,
                                        const std::function<void()>& on_call);
  const std::vector<Subject*>& subjects() const { return subjects_; }
  Workload workload() const;

  // Starts a fresh process, which lasts until the next or until rest().
  void begin_run(const std::vector<Experiment>& experiments, Recipes recipes,
                 const CounterEvents& counted = {});
  void rest();
  std::vector<Measurement> measure(const Experiment& experiment,
                                   const std::vector<Subject*>& subjects, uint64_t seed);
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
  std::map<uint64_t, MovedFunction> moved_;  // by offset
  Recipes recipes_;

  std::optional<CounterGroup> counters_;
  std::optional<TimingSession> session_;
};

}  // namespace microflow
