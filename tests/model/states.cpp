#include "states.h"

#include "replay/space_replay.h"

namespace microflow {
namespace {

Conditions conditions_named(const std::string& state) {
  if (state == "best") return {};
  if (state == "adverse") return Conditions::adverse();
  if (state == "cold-branches") return {.branches = Branches::kCold};
  Conditions conditions;
  parse_cache(state, conditions);
  return conditions;
}

}  // namespace

std::vector<Shot> shots_in(const std::string& state, const RecordedCalls& calls, Recipes recipes) {
  std::mt19937_64 random(1);
  std::vector<Shot> shots;
  for (const Footprint& footprint : calls.footprints) {
    const CheckedCall& call = *calls.workload.calls.at(shots.size());
    shots.push_back(state == "recorded-order"
                        ? Shot{&call}
                        : plan_shot(call, footprint, conditions_named(state), recipes, random()));
  }
  deepen_some_scrubs(shots);
  return shots;
}

std::vector<Outcomes> modelled_outcomes(const RecordedCalls& calls, const std::vector<Shot>& shots,
                                        const CoreParameters& core) {
  MachineState state(core);
  std::vector<Outcomes> outcomes(shots.size());
  for (int pass = 0; pass < 4; ++pass) {
    // Between passes the parent runs, and so do the machine's other guests.
    state.flush_tlbs();
    for (const Footprint& footprint : calls.footprints) {
      for (const Line& line : footprint.lines) state.place(line.address, Level::kDram);
    }
    for (size_t index = 0; index < shots.size(); ++index) {
      for (uint32_t left = shots[index].warm_ups; left > 0; --left) state.run(calls.decoded[index]);
      state.prepare(shots[index].preparation);
      outcomes[index] = state.run(calls.decoded[index]);
    }
  }
  return outcomes;
}

}  // namespace microflow
