#include "states.h"

#include "base/error.h"
#include "replay/timer.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

constexpr int kRounds = 15;
// Their mean is finer than the counter, which may advance by 10 ns at a time.
constexpr int kPassesInRound = 5;

Conditions conditions_named(const std::string& state) {
  if (state == "adverse") return Conditions::adverse();
  if (state == "cold-branches") return {.branches = Branches::kCold};
  Conditions conditions;
  parse_cache(state, conditions);
  return conditions;
}

// The first pass only undoes what the machine has done since the last round.
std::vector<double> mean_ticks_of(const std::vector<Shot>& shots, TimingSession& session) {
  session.run(shots);
  std::vector<double> ticks(shots.size());
  for (int pass = 0; pass < kPassesInRound; ++pass) {
    const std::vector<Timing> timings = session.run(shots);
    for (size_t index = 0; index < shots.size(); ++index) {
      if (timings[index].failure) fail("a call {}", timings[index].failure->detail);
      ticks[index] += timings[index].ticks / kPassesInRound;
    }
  }
  return ticks;
}

}  // namespace

std::vector<Shot> shots_in(const std::string& state, const RecordedCalls& calls, Recipes recipes) {
  std::mt19937_64 random(1);
  std::vector<Shot> shots;
  for (const Footprint& footprint : calls.footprints) {
    Shot& shot = shots.emplace_back(Shot{calls.workload.calls.at(shots.size())});
    if (state == "recorded-order") continue;
    const Conditions conditions = state == "best" ? Conditions() : conditions_named(state);
    if (conditions.branches == Branches::kTrained)
      shot.warm_ups = warm_ups_for(footprint.instruction_count);
    if (state != "best") shot.preparation = plan_actions(footprint, conditions, recipes, random);
  }
  return shots;
}

std::vector<double> native_cycles(const RecordedCalls& calls, const std::vector<Shot>& shots,
                                  OwnCore& own_core) {
  const TickRate rate;
  std::vector<std::vector<double>> rounds(shots.size());
  for (int round = 0; round < kRounds; ++round) {
    TimingSession session(calls.workload);
    session.run(shots);
    const std::vector<double> ticks =
        own_core.undisturbed([&] { return mean_ticks_of(shots, session); });
    const Clock clock(rate, session.timer_ticks(), session.chain_ticks());
    for (size_t index = 0; index < shots.size(); ++index)
      rounds[index].push_back(clock.ns(ticks[index]) / clock.ns_per_cycle());
  }
  std::vector<double> medians;
  medians.reserve(rounds.size());
  for (const std::vector<double>& cycles : rounds) medians.push_back(median(cycles));
  return medians;
}

// The pass in the middle of a round stands for them all.
std::vector<Outcomes> modelled_outcomes(const RecordedCalls& calls, const std::vector<Shot>& shots,
                                        const CoreParameters& core) {
  MachineState state(core);
  std::vector<Outcomes> outcomes(shots.size());
  for (int pass = 0; pass <= (kPassesInRound + 1) / 2; ++pass) {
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
