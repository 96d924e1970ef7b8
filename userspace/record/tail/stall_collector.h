// Joins the samples of each stall into one event, so that it can be listed with its time and cause.
#pragma once

#include <sys/types.h>

#include <map>
#include <tuple>
#include <vector>

#include "model/stack_times.h"

namespace microflow {

// Says which stall a sample is in. Samples are examined in batches, whose ends may cut a stall.
struct StallMark {
  uint64_t number = 0;
  bool begins_batch = false;
  bool ends_batch = false;
};

// One thread at a time may use it.
class StallCollector {
 public:
  struct Place {
    size_t function = 0;
    pid_t thread = 0;

    auto operator<=>(const Place&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  // `period_ns` is the time between two samples of a running thread.
  explicit StallCollector(int64_t period_ns) : period_ns_(period_ns) {}

  // A place's samples must come in order of time.
  void add(Place place, StallMark mark, int64_t start_ns, int64_t end_ns, const StackTime& part);
  // Ends a batch. Returns the stalls that are new or have grown, each with its function.
  std::vector<std::pair<size_t, Stall>> take_changed();

 private:
  struct Growing {
    Stall stall;
    StallMark mark;
    std::map<Cause, int64_t> by_cause;
    std::map<std::tuple<Cause, std::string, std::string, RowId>, int64_t> by_stack;
    bool has_changed = true;
  };

  void report(Place place, Growing& growing);

  int64_t period_ns_;
  RowId last_id_ = 0;
  std::map<Place, Growing> latest_;
  std::vector<std::pair<size_t, Stall>> changed_;
};

}  // namespace microflow
