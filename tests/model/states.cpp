#include "states.h"

#include "replay/scenarios/space_replay.h"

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

std::vector<TimingRequest> requests_in(const std::string& state, const RecordedCalls& calls,
                                       Recipes recipes) {
  std::mt19937_64 random(1);
  std::vector<TimingRequest> requests;
  for (const Footprint& footprint : calls.footprints) {
    const CheckedCall& call = *calls.workload.calls.at(requests.size());
    requests.push_back(
        state == "recorded-order"
            ? TimingRequest{&call}
            : plan_request(call, footprint, conditions_named(state), recipes, random()));
  }
  deepen_some_scrubs(requests);
  return requests;
}

std::vector<Outcomes> modelled_outcomes(const RecordedCalls& calls,
                                        const std::vector<TimingRequest>& requests,
                                        const CoreParameters& core) {
  MachineState state(core);
  std::vector<Outcomes> outcomes(requests.size());
  for (int pass = 0; pass < 4; ++pass) {
    // Start each pass cold. On real hardware, the parent process and other virtual machines run
    // between passes.
    state.flush_tlbs();
    for (const Footprint& footprint : calls.footprints) {
      for (const Line& line : footprint.lines) state.place(line.address, Level::kDram);
    }
    for (size_t index = 0; index < requests.size(); ++index) {
      for (uint32_t left = requests[index].warm_ups; left > 0; --left)
        state.run(calls.decoded[index]);
      state.prepare(requests[index].preparation);
      outcomes[index] = state.run(calls.decoded[index]);
    }
  }
  return outcomes;
}

}  // namespace microflow
