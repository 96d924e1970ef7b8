// Times checked calls natively, in several fresh runners.
#pragma once

#include <array>

#include "explore/path_book.h"
#include "replay/timer.h"

namespace microflow {

class PathTimer {
 public:
  static constexpr int kRuns = 3;
  // For each run and call, in ticks; nothing where it failed.
  using Ticks = std::array<std::vector<std::optional<double>>, kRuns>;

  PathTimer(Program& program, std::set<Address> code) : program_(program), code_(std::move(code)) {}

  // In the order given. A warm call has just run several times; any other follows the one before.
  Ticks time(const std::vector<KeptPath*>& calls, bool is_warm);
  // Sets the latency of each to the median of its warm timings, if the timer can resolve it.
  void time_each(const std::vector<KeptPath*>& paths);

  // Once anything has been timed.
  Clock clock() const { return {rate_, timer_ticks_, chain_ticks_}; }

 private:
  Program& program_;
  std::set<Address> code_;
  TickRate rate_;
  std::vector<double> timer_ticks_;
  std::vector<double> chain_ticks_;
};

}  // namespace microflow
