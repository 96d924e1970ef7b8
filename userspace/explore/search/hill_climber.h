// Seeks the input that runs the most instructions, by mutating the longest ones so far. The solver
// finds what a slow input is made of, such as a wildcard; this piles it up.
#pragma once

#include "explore/mutator.h"
#include "explore/path_runner.h"

namespace microflow {

struct Candidate {
  const Seed* seed = nullptr;
  Input input;
  uint64_t instruction_count = 0;
};

class Climber {
 public:
  explicit Climber(Program& program) : runner_(program, TraceDetail::kCount) {}

  // The first on an edge stays a starting point, however quick it is.
  void offer(Candidate candidate, bool is_first_on_an_edge);
  // Returns the longest of all, if that has changed.
  std::optional<Candidate> climb(int64_t until_ns);
  // Nothing unless it returns.
  std::optional<uint64_t> count_instructions(const Seed& seed, const Input& input);

  uint64_t runs() const { return runs_; }

 private:
  PathRunner runner_;
  Mutator mutator_;
  std::vector<Candidate> climbers_;  // each goes up its own hill
  size_t best_ = 0;
  uint64_t runs_ = 0;
};

}  // namespace microflow
