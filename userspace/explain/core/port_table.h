// A reservation table for the execution ports. Steps reserve ports in program order, so the oldest
// step always wins a conflict.
#pragma once

#include <queue>
#include <vector>

#include "explain/core/timeline.h"

namespace microflow {

class PortTable {
 public:
  PortTable(size_t port_count, PortMask unlimited);

  // Delays `arrival` until every use has a free port, and reserves those ports for `moment`.
  void reserve(const std::vector<PortUse>& uses, Moment moment, Arrival& arrival);
  // Like reserve(), for an execution micro-op. It is bound at dispatch to the port with the fewest
  // micro-ops waiting, and then waits for that port even if another is free.
  void bind_and_reserve(const std::vector<PortUse>& uses, Moment moment, Cycle dispatched,
                        Arrival& arrival);
  // Reserves the first free cycles from `start` on, and delays nothing. The second half of a split
  // access uses this, so that it does not hold up the first.
  void reserve_from(const std::vector<PortUse>& uses, Moment moment, Cycle start);

 private:
  // The table is a ring. Cycles this far apart share a row, and the newer reservation replaces the
  // older.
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
