// Who holds each port in each cycle. Steps book in program order, so the oldest always wins.
#pragma once

#include <vector>

#include "mfir/timeline.h"

namespace microflow {

class PortTable {
 public:
  PortTable(const DecodedCall& call, PortMask unlimited);

  // Puts `arrival` off until there is a port for each use, and books them for `moment`.
  void book(const std::vector<PortUse>& uses, Moment moment, Arrival& arrival);

 private:
  // Cycles this far apart share a row, and the later booking drops the earlier.
  static constexpr Cycle kRows = 4096;

  struct Row {
    Cycle cycle = 0;
    PortMask busy = 0;
  };

  PortMask busy_in(Cycle cycle) const;
  // The cycle in which `use` would find its ports busy, if it started in `start`.
  std::optional<Cycle> clash_of(const PortUse& use, Cycle start) const;
  void take(const PortUse& use, Cycle start, Moment moment);
  Moment& holder(Cycle cycle, int port);
  int least_wanted(PortMask ports) const;

  PortMask unlimited_;
  std::vector<double> demand_;  // by port, over the whole call
  std::vector<Row> rows_;
  std::vector<Moment> holders_;
};

}  // namespace microflow
