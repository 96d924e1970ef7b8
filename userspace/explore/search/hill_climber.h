// Searches for the input that runs the most instructions, by mutating the best inputs so far. The
// solver finds the ingredients of a slow input, such as a wildcard, and hill climbing multiplies
// them.
#pragma once

#include "explore/inputs/mutator.h"
#include "explore/inputs/path_runner.h"

namespace microflow {

struct Candidate {
  const Seed* seed = nullptr;
  Input input;
  uint64_t instruction_count = 0;
};

class HillClimber {
 public:
  explicit HillClimber(Program& program) : runner_(program, TraceDetail::kCount) {}

  // Offers a starting point. An input that was the first to take a branch edge is kept even if it
  // runs few instructions; any other must beat the best so far.
  void offer(Candidate candidate, bool is_first_on_an_edge);
  // Mutates one candidate until the deadline. Returns it if it has become the new best.
  std::optional<Candidate> climb(int64_t until_ns);
  // Returns nullopt if the call does not return normally.
  std::optional<uint64_t> count_instructions(const Seed& seed, const Input& input);

  uint64_t runs() const { return runs_; }

 private:
  PathRunner runner_;
  Mutator mutator_;
  std::vector<Candidate> candidates_;  // each is improved independently
  size_t best_ = 0;
  uint64_t runs_ = 0;
};

}  // namespace microflow
