// Who holds each port in each cycle. Steps book in program order, so the oldest always wins.
#pragma once

#include <queue>
#include <vector>

#include "mfir/timeline.h"

namespace microflow {

class PortTable {
 public:
  PortTable(size_t port_count, PortMask unlimited);

  // Puts `arrival` off until there is a port for each use, and books them for `moment`.
  void book(const std::vector<PortUse>& uses, Moment moment, Arrival& arrival);
  // The same for an operation. It is bound at dispatch to the port that has the fewest waiting, and
  // waits for that one even if another is free.
  void bind_and_book(const std::vector<PortUse>& uses, Moment moment, Cycle dispatched,
                     Arrival& arrival);
  // For a second half, which takes its turn without holding up the first.
  void book_again(const std::vector<PortUse>& uses, Moment moment, Cycle start);

 private:
  // Cycles this far apart share a row, and the later booking drops the earlier.
  static constexpr Cycle kRows = 4096;

  struct Row {
    Cycle cycle = 0;
    PortMask busy = 0;
  };

  struct Queue {
    std::priority_queue<Cycle, std::vector<Cycle>, std::greater<>> starts;
    StepIndex newest = 0;
  };

  PortMask busy_in(Cycle cycle) const;
  void take(const PortUse& use, Cycle start, Moment moment);
  Moment& holder(Cycle cycle, int port);
  int shortest_queue(PortMask ports, Cycle cycle);

  PortMask unlimited_;
  std::vector<Queue> queues_;  // by port
  std::vector<PortUse> bound_;
  std::vector<Row> rows_;
  std::vector<Moment> holders_;
};

}  // namespace microflow
