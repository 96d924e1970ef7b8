#include "explain/core/timeline.h"

namespace microflow {
namespace {

struct WaitNames {
  const char* name;
  const char* kind;
};

constexpr std::array<WaitNames, kWaitCount> kWaitNames = {{
    {"pipeline", "dependency"},
    {"fetch", "front-end"},
    {"fetch-queue", "front-end"},
    {"code-miss", "front-end"},
    {"code-tlb-miss", "front-end"},
    {"decode", "front-end"},
    {"late-branch", "front-end"},
    {"mispredict", "mispredict"},
    {"dispatch", "front-end"},
    {"window", "window"},
    {"scheduler", "window"},
    {"registers", "window"},
    {"load-queue", "window"},
    {"store-queue", "window"},
    {"fence", "dependency"},
    {"operand", "dependency"},
    {"port", "port"},
    {"execution", "dependency"},
    {"tlb-miss", "tlb-miss"},
    {"cache-hit", "dependency"},
    {"cache-miss", "cache-miss"},
    {"miss-buffer", "cache-miss"},
    {"store-address", "dependency"},
    {"forwarding", "dependency"},
    {"failed-forwarding", "dependency"},
    {"commit", "window"},
}};

}  // namespace

const char* name_of(Wait wait) { return kWaitNames.at(static_cast<size_t>(wait)).name; }
const char* kind_of(Wait wait) { return kWaitNames.at(static_cast<size_t>(wait)).kind; }

StepIndex WaitEdge::culprit() const {
  switch (wait) {
    case Wait::kLateBranch:
    case Wait::kMispredict:
    case Wait::kWindow:
    case Wait::kScheduler:
    case Wait::kRegisters:
    case Wait::kLoadQueue:
    case Wait::kStoreQueue:
    case Wait::kPort:
    case Wait::kCacheMiss:
    case Wait::kStoreAddress:
    case Wait::kMissBuffer: return from.step;
    default: return to.step;
  }
}

Cycle Timeline::cycle_of(Moment moment) const {
  return moment.step == WaitEdge::kStart ? 0 : steps[moment.step][moment.stage].cycle;
}

WaitEdge Timeline::edge_into(Moment moment) const {
  const Arrival& arrival = steps[moment.step][moment.stage];
  const Moment from{arrival.from_step, arrival.from_stage};
  WaitEdge edge{from, moment, arrival.wait, arrival.cycle - cycle_of(from)};
  if (arrival.wait == Wait::kPort) edge.port = arrival.port;
  return edge;
}

}  // namespace microflow
