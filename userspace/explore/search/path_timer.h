// Times checked calls natively, in several fresh runners.
#pragma once

#include <array>

#include "explore/search/path_store.h"
#include "measure/timer.h"

namespace microflow {

class PathTimer {
 public:
  static constexpr int kRuns = 3;
  // The time in ticks, by run and then by call. It is nullopt where the call failed.
  using Ticks = std::array<std::vector<std::optional<double>>, kRuns>;

  PathTimer(Program& program, std::set<Address> code) : program_(program), code_(std::move(code)) {}

  // Times the calls in the order given. With `is_warm`, each is repeated several times just before
  // it is timed; otherwise each runs straight after the previous call.
  Ticks time(const std::vector<KeptPath*>& calls, bool is_warm);
  // Sets the latency of each to the median of its warm timings, if the timer can resolve it.
  void time_each(const std::vector<KeptPath*>& paths);

  // Valid only after something has been timed.
  Clock clock() const { return {rate_, timer_ticks_, chain_ticks_}; }

 private:
  Program& program_;
  std::set<Address> code_;
  TickRate rate_;
  std::vector<double> timer_ticks_;
  std::vector<double> chain_ticks_;
};

}  // namespace microflow
