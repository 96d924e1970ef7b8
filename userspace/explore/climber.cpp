#include "explore/climber.h"

#include <algorithm>

#include "base/clock.h"

namespace microflow {

void Climber::offer(Candidate candidate, bool is_first_on_an_edge) {
  constexpr size_t kMostClimbers = 256;
  const bool is_best =
      climbers_.empty() || candidate.instruction_count > climbers_[best_].instruction_count;
  if (is_first_on_an_edge && climbers_.size() < kMostClimbers) {
    if (is_best) best_ = climbers_.size();
    climbers_.push_back(std::move(candidate));
  } else if (is_best) {
    climbers_.resize(std::max<size_t>(climbers_.size(), 1));
    climbers_[best_] = std::move(candidate);
  }
}

std::optional<uint64_t> Climber::count_instructions(const Seed& seed, const Input& input) {
  ++runs_;
  const NativeRun& run = runner_.run(seed, input);
  return run.failure ? std::nullopt : std::optional(run.instruction_count);
}

std::optional<Candidate> Climber::climb(int64_t until_ns) {
  // Beyond this a call may be taken for hung when it is timed.
  constexpr uint64_t kMostInstructions = 50'000'000;
  if (climbers_.empty()) return std::nullopt;
  const uint64_t before = climbers_[best_].instruction_count;
  const size_t number = mutator_.below(2) == 0 ? best_ : mutator_.below(climbers_.size());
  Candidate& climber = climbers_[number];
  while (monotonic_ns() < until_ns) {
    Input input = mutator_.mutate(*climber.seed, climber.input);
    const uint64_t count =
        input == climber.input ? 0 : count_instructions(*climber.seed, input).value_or(0);
    // A step sideways may lead off a plateau.
    if (count >= climber.instruction_count && count <= kMostInstructions)
      climber = {climber.seed, std::move(input), count};
  }
  if (climber.instruction_count <= before) return std::nullopt;
  best_ = number;
  return climber;
}

}  // namespace microflow
