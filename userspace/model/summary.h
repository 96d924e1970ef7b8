// The results that commands print, gathered from a recording or from a replay of it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/model.h"
#include "model/profile.h"
#include "model/stack_times.h"
#include "model/tail.h"
#include "stats/distribution.h"

namespace microflow {

// Calls by status, with the reasons for each.
class StatusTally {
 public:
  void add(const Verdict& verdict);

  uint64_t total() const;
  uint64_t count(Status status) const;
  uint64_t timeable() const {
    return count(Status::kVerified) + count(Status::kUnchecked) + count(Status::kRaced);
  }
  std::map<Status, uint64_t> counts() const;
  std::string commonest_detail(Status status) const;
  // Each of the commoner reasons with its count. Those that differ only in numbers count as one.
  std::string reasons(Status status) const;

 private:
  std::map<Status, std::map<std::string, uint64_t>> details_;
};

// How much of production a set of captured calls stands for, by their weights.
struct Coverage {
  double calls = 0;
  std::optional<double> tail;  // nothing if no captured call is known to be in the tail
  // The tail is the calls above p99. Held calls have no latency, so for them it is the tenth that
  // run the most instructions.
  bool is_tail_by_size = false;
};

struct FunctionSummary {
  Function function;
  std::string object_path;
  Run run;
  RunTimes times;
  CallCounts counts;

  Distribution latency;  // less the probe floor
  Distribution raw_latency;
  // `latency` less the time in system calls. It is empty unless captured calls made some.
  Distribution user_latency;
  Distribution kernel_time;  // the rest of those calls
  // The calls that the operating system disturbed, and all the others. The second is empty if the
  // probes could not tell, or if too many were disturbed.
  std::map<Cause, Distribution> disturbed_latency;
  Distribution undisturbed_latency;
  std::optional<double> floor_ns;  // the mean over all timed calls
  double nested_cost_ns = 0;       // also a mean over all timed calls
  uint64_t calls_with_borrowed_floor = 0;

  Profile profile;
  std::vector<Call> calls;
  StatusTally captured;

  std::optional<TailWatch> watch;  // if it was recorded with --tail
  std::vector<Tail> tails;         // the slowest first; each is also among `calls`
  StackTimes stacks;

  const Call& call(RowId id) const;
  // Of the sampled calls that `includes` accepts. Nothing if none was sampled.
  std::optional<Coverage> coverage(const std::function<bool(const Call&)>& includes) const;
  std::optional<Coverage> replayable_coverage() const;
  // What a replay's times are to be compared with, since a replay times only user code, and
  // repeats a call that was interrupted.
  const Distribution& comparable_latency() const {
    if (user_latency.count() > 0) return user_latency;
    return undisturbed_latency.count() > 0 ? undisturbed_latency : latency;
  }
  uint64_t in_flight() const;
  double probed_fraction() const;
  // The share of the time in which new calls were being timed.
  double watched_fraction() const;
  double overhead_fraction() const;
  // How many replayable live captures wrote long-lived data, which was then read after they had
  // changed it.
  uint64_t live_calls_that_wrote() const;
  // How long the held calls that were kept were paused.
  Distribution pauses() const;
  // The weighted mean over the sampled calls that have counts.
  std::map<std::string, double> counts_per_call() const;
};

// The copies that the compiler has made of one function or region, as one run recorded them.
struct CopyGroup {
  std::string name;
  std::vector<const FunctionSummary*> copies;  // at least two
  Distribution latency;                        // of all their calls

  // "kernel", "patch" or "mixed".
  const char* probes() const;
  // Tells one of them from the others, such as "inlined in main".
  std::string label_of(const FunctionSummary& copy) const;
};

std::vector<CopyGroup> copy_groups(const std::vector<FunctionSummary>& functions);
// A function may have dozens of copies that never ran. Its group counts those, and they get no
// report of their own.
bool is_idle_copy(const FunctionSummary& summary, const std::vector<CopyGroup>& groups);

// Whether `explore` made its calls, so that it has nothing of production's.
inline bool is_explored(const FunctionSummary& summary) { return summary.run.kind == "explore"; }

}  // namespace microflow
