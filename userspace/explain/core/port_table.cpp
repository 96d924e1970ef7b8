#include "explain/core/port_table.h"

#include <bit>

namespace microflow {

PortTable::PortTable(size_t port_count, PortMask unlimited)
    : unlimited_(unlimited), queues_(port_count), rows_(kRows) {}

PortMask PortTable::busy_in(Cycle cycle) const {
  const Row& row = rows_[cycle % kRows];
  return row.cycle == cycle ? row.busy : 0;
}

// The table of holders grows on demand, since most calls end long before they use every row.
Moment& PortTable::holder(Cycle cycle, int port) {
  const size_t row = cycle % kRows * queues_.size();
  if (row >= holders_.size()) holders_.resize(row + queues_.size());
  return holders_[row + port];
}

// Ties go to the port that was chosen longest ago.
int PortTable::shortest_queue(PortMask ports, Cycle cycle) {
  const auto rank = [&](int port) {
    return std::pair(queues_[port].starts.size(), queues_[port].newest);
  };
  int best = std::countr_zero(ports);
  for (; ports != 0; ports &= ports - 1) {
    const int port = std::countr_zero(ports);
    auto& starts = queues_[port].starts;
    while (!starts.empty() && starts.top() < cycle) starts.pop();
    if (rank(port) < rank(best)) best = port;
  }
  return best;
}

void PortTable::take(const PortUse& use, Cycle start, Moment moment) {
  if ((use.ports & unlimited_) != 0) return;
  Cycle cycle = start;
  for (uint16_t left = use.cycles; left > 0; --left) {
    while ((use.ports & ~busy_in(cycle)) == 0) ++cycle;
    const int port = std::countr_zero(use.ports & ~busy_in(cycle));
    rows_[cycle % kRows] = {cycle, busy_in(cycle) | PortMask{1} << port};
    holder(cycle, port) = moment;
  }
}

// Only the first cycle of a use has to be free; its other cycles fill later gaps. So a divider is
// never idle while work is waiting. A real core achieves that by delaying an older step, which this
// model cannot do.
void PortTable::reserve(const std::vector<PortUse>& uses, Moment moment, Arrival& arrival) {
  for (auto use = uses.begin(); use != uses.end();) {
    if ((use->ports & (unlimited_ | ~busy_in(arrival.cycle))) != 0) {
      ++use;
      continue;
    }
    const int port = std::countr_zero(use->ports);
    const Moment from = holder(arrival.cycle, port);
    arrival = {arrival.cycle + 1, from.step, from.stage, Wait::kPort, static_cast<uint8_t>(port)};
    use = uses.begin();
  }
  reserve_from(uses, moment, arrival.cycle);
}

void PortTable::bind_and_reserve(const std::vector<PortUse>& uses, Moment moment, Cycle dispatched,
                                 Arrival& arrival) {
  bound_ = uses;
  PortMask chosen = 0;
  for (PortUse& use : bound_) {
    if (use.cycles > 1 || (use.ports & unlimited_) != 0) continue;
    use.ports = PortMask{1} << shortest_queue(use.ports, dispatched);
    chosen |= use.ports;
  }
  reserve(bound_, moment, arrival);
  for (; chosen != 0; chosen &= chosen - 1) {
    Queue& queue = queues_[std::countr_zero(chosen)];
    queue.starts.push(arrival.cycle);
    queue.newest = moment.step;
  }
}

void PortTable::reserve_from(const std::vector<PortUse>& uses, Moment moment, Cycle start) {
  for (const PortUse& use : uses) take(use, start, moment);
}

}  // namespace microflow
