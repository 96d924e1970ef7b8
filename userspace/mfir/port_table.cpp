#include "mfir/port_table.h"

#include <bit>

namespace microflow {

PortTable::PortTable(const DecodedCall& call, PortMask unlimited)
    : unlimited_(unlimited), demand_(call.port_names.size()), rows_(kRows) {
  std::vector<uint32_t> executions(call.instructions.size());
  for (const InstructionIndex index : call.steps) ++executions[index];
  for (size_t index = 0; index < executions.size(); ++index) {
    for (const PortUse& use : call.instructions[index].cost.ports) {
      const double share = 1.0 * executions[index] * use.cycles / std::popcount(use.ports);
      for (PortMask rest = use.ports; rest != 0; rest &= rest - 1)
        demand_[std::countr_zero(rest)] += share;
    }
  }
}

PortMask PortTable::busy_in(Cycle cycle) const {
  const Row& row = rows_[cycle % kRows];
  return row.cycle == cycle ? row.busy : 0;
}

// It grows as needed, since most calls are over long before the rows run out.
Moment& PortTable::holder(Cycle cycle, int port) {
  const size_t row = cycle % kRows * demand_.size();
  if (row >= holders_.size()) holders_.resize(row + demand_.size());
  return holders_[row + port];
}

int PortTable::least_wanted(PortMask ports) const {
  int best = std::countr_zero(ports);
  for (PortMask rest = ports & (ports - 1); rest != 0; rest &= rest - 1) {
    if (demand_[std::countr_zero(rest)] < demand_[best]) best = std::countr_zero(rest);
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
    const int port = least_wanted(use.ports & ~busy_in(cycle));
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
    const int port = least_wanted(use->ports);
    const Moment from = holder(*clash, port);
    arrival = {*clash + 1, from.step, from.stage, Wait::kPort, static_cast<uint8_t>(port)};
    use = uses.begin();
  }
  for (const PortUse& use : uses) take(use, arrival.cycle, moment);
}

}  // namespace microflow
