// Counts perf events in runners.
#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"
#include "os/counter.h"

namespace microflow {

// A group of perf events that count in every runner which this thread starts from now on, but not
// in our own process. A runner cannot be attached to from outside, so it inherits the events and
// reads them itself.
class CounterGroup {
 public:
  // Fails with the reason if they cannot be counted together.
  explicit CounterGroup(CounterEvents events);

  const CounterEvents& events() const { return events_; }
  int fd() const { return fds_.front().get(); }
  size_t reading_size() const;

  // The counts between two readings. Nothing unless the group was on the PMU all the while.
  std::optional<std::vector<double>> between(ByteView before, ByteView after) const;
  // Whether a hardware event has stayed at zero through all that the runners have done.
  bool is_stuck(size_t event) const;

 private:
  CounterEvents events_;
  std::vector<UniqueFd> fds_;
};

}  // namespace microflow
