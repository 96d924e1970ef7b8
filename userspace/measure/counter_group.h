#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/counter.h"

namespace microflow {

// Events that count together, in every runner that this thread starts from now on, and not in us.
// A runner cannot be attached to from outside, so it inherits them and reads them itself.
class CounterGroup {
 public:
  // Fails with the reason if they cannot be counted together.
  explicit CounterGroup(CounterEvents events);

  const CounterEvents& events() const { return events_; }
  int fd() const { return fds_.front().get(); }
  size_t reading_size() const;

  // Nothing unless the group was on the PMU all the while.
  std::optional<std::vector<double>> between(ByteView before, ByteView after) const;
  // Whether a hardware event has stayed at zero through all that the runners have done.
  bool is_stuck(size_t event) const;

 private:
  CounterEvents events_;
  std::vector<UniqueFd> fds_;
};

}  // namespace microflow
