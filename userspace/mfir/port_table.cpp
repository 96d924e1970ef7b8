#include "mfir/port_table.h"

#include <bit>

namespace microflow {

PortTable::PortTable(size_t port_count, PortMask unlimited)
    : unlimited_(unlimited), queues_(port_count), rows_(kRows) {}

PortMask PortTable::busy_in(Cycle cycle) const {
  const Row& row = rows_[cycle % kRows];
  return row.cycle == cycle ? row.busy : 0;
}

// It grows as needed, since most calls are over long before the rows run out.
Moment& PortTable::holder(Cycle cycle, int port) {
  const size_t row = cycle % kRows * queues_.size();
  if (row >= holders_.size()) holders_.resize(row + queues_.size());
  return holders_[row + port];
}

// Of equals, the one that was chosen longest ago.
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

// A single unit, such as a divider, is held without a break. Work for a group is separate
// operations, of which only the first has to start at once.
std::optional<Cycle> PortTable::clash_of(const PortUse& use, Cycle start) const {
  if ((use.ports & unlimited_) != 0) return std::nullopt;
  for (Cycle cycle = start + (std::has_single_bit(use.ports) ? use.cycles : 1); cycle-- > start;) {
    if ((use.ports & ~busy_in(cycle)) == 0) return cycle;
  }
  return std::nullopt;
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

void PortTable::book(const std::vector<PortUse>& uses, Moment moment, Arrival& arrival) {
  for (auto use = uses.begin(); use != uses.end();) {
    const std::optional<Cycle> clash = clash_of(*use, arrival.cycle);
    if (!clash) {
      ++use;
      continue;
    }
    const int port = std::countr_zero(use->ports);
    const Moment from = holder(*clash, port);
    arrival = {*clash + 1, from.step, from.stage, Wait::kPort, static_cast<uint8_t>(port)};
    use = uses.begin();
  }
  book_again(uses, moment, arrival.cycle);
}

void PortTable::bind_and_book(const std::vector<PortUse>& uses, Moment moment, Cycle dispatched,
                              Arrival& arrival) {
  bound_ = uses;
  PortMask chosen = 0;
  for (PortUse& use : bound_) {
    if (use.cycles > 1 || (use.ports & unlimited_) != 0) continue;
    use.ports = PortMask{1} << shortest_queue(use.ports, dispatched);
    chosen |= use.ports;
  }
  book(bound_, moment, arrival);
  for (; chosen != 0; chosen &= chosen - 1) {
    Queue& queue = queues_[std::countr_zero(chosen)];
    queue.starts.push(arrival.cycle);
    queue.newest = moment.step;
  }
}

void PortTable::book_again(const std::vector<PortUse>& uses, Moment moment, Cycle start) {
  for (const PortUse& use : uses) take(use, start, moment);
}

}  // namespace microflow
