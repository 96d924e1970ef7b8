// The results that commands print, gathered from a recording or from a replay of it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recording/model.h"
#include "recording/recording.h"
#include "recording/tail.h"
#include "stats/distribution.h"

namespace microflow {

// Calls by status, with the commonest reason for each.
class StatusTally {
 public:
  void add(const Verdict& verdict);

  uint64_t total() const;
  uint64_t count(Status status) const;
  uint64_t timeable() const { return count(Status::kVerified) + count(Status::kUnchecked); }
  std::map<Status, uint64_t> counts() const;
  std::string commonest_detail(Status status) const;

 private:
  std::map<Status, std::map<std::string, uint64_t>> details_;
};

struct FunctionSummary {
  Function function;
  std::string object_path;
  Run run;
  RunTimes times;
  CallCounts counts;

  Distribution latency;  // less the probe floor
  Distribution raw_latency;
  std::optional<double> floor_ns;  // the mean over all timed calls
  double nested_cost_ns = 0;       // likewise
  uint64_t calls_with_borrowed_floor = 0;

  std::vector<Call> calls;
  StatusTally captured;

  std::optional<TailWatch> watch;  // if it was recorded with --tail
  std::vector<Tail> tails;         // the slowest first; each is also among `calls`

  const Call& call(RowId id) const;
  uint64_t in_flight() const;
  double probed_fraction() const;
  // Of the time, that in which a call that began was timed.
  double watched_fraction() const;
  double overhead_fraction() const;
  // Replayable calls whose inputs were read after they had changed them.
  uint64_t live_calls_that_wrote() const;
  // Of the held calls that were kept.
  Distribution pauses() const;
  // The weighted mean over the sampled calls that have counts.
  std::map<std::string, double> counts_per_call() const;
};

// All functions, or the one called `name`.
std::vector<FunctionSummary> summarize(Recording& recording, const std::string& name = "");

}  // namespace microflow
