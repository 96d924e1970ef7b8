#include "explore/search/hill_climber.h"

#include <algorithm>

#include "base/clock.h"

namespace microflow {

void HillClimber::offer(Candidate candidate, bool is_first_on_an_edge) {
  constexpr size_t kMostStartingPoints = 256;
  const bool is_best =
      candidates_.empty() || candidate.instruction_count > candidates_[best_].instruction_count;
  if (is_first_on_an_edge && candidates_.size() < kMostStartingPoints) {
    if (is_best) best_ = candidates_.size();
    candidates_.push_back(std::move(candidate));
  } else if (is_best) {
    candidates_.resize(std::max<size_t>(candidates_.size(), 1));
    candidates_[best_] = std::move(candidate);
  }
}

std::optional<uint64_t> HillClimber::count_instructions(const Seed& seed, const Input& input) {
  ++runs_;
  const NativeRun& run = runner_.run(seed, input);
  return run.failure ? std::nullopt : std::optional(run.instruction_count);
}

std::optional<Candidate> HillClimber::climb(int64_t until_ns) {
  // A longer call could be mistaken for a hang when it is timed.
  constexpr uint64_t kMostInstructions = 50'000'000;
  if (candidates_.empty()) return std::nullopt;
  const uint64_t before = candidates_[best_].instruction_count;
  const size_t number = mutator_.below(2) == 0 ? best_ : mutator_.below(candidates_.size());
  Candidate& current = candidates_[number];
  while (monotonic_ns() < until_ns) {
    Input input = mutator_.mutate(*current.seed, current.input);
    const uint64_t count =
        input == current.input ? 0 : count_instructions(*current.seed, input).value_or(0);
    // Accept an equal count too, since that may lead off a plateau.
    if (count >= current.instruction_count && count <= kMostInstructions)
      current = {current.seed, std::move(input), count};
  }
  if (current.instruction_count <= before) return std::nullopt;
  best_ = number;
  return current;
}

}  // namespace microflow
