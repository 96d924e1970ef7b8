// Makes seeds according to the user's options, and learns from runs which untyped arguments are
// pointers.
#pragma once

#include "explore/inputs/seed_planner.h"
#include "explore/search/follower.h"
#include "explore/search/options.h"
#include "explore/solver/solver.h"

namespace microflow {

// The point at which a run first went past the end of one of its seed's buffers.
struct Overrun {
  const InputArea* region = nullptr;
  size_t decisions_before = 0;
  bool is_callers_fault = false;  // a length argument was larger than the buffer
};

class SeedMaker {
 public:
  SeedMaker(const ExploreOptions& options, Program& program, SymbolMap& symbols);

  // `call` must be one of Program::calls.
  Seed make(const Call& call, std::set<std::string> nulls = {});
  // Changes the seed's input so that it meets the assumptions. Returns false if none is found.
  bool meet_assumptions(Seed& seed, Solver& solver);
  // Returns true if the run used a new untyped argument as an address. All the seeds made so far
  // are then out of date.
  bool learn_pointer(const Seed& seed, const Input& input, const RunTrace& trace);

  const InputPlan& plan() const { return plan_; }

 private:
  const ExploreOptions& options_;
  Program& program_;
  SymbolMap& symbols_;
  InputPlan plan_;
  Terms terms_;
  uint64_t made_ = 0;
};

std::optional<Overrun> find_overrun(const Seed& seed, const Input& input, const RunTrace& trace);
// The names of the pointers that the run compared with null before it used them.
std::vector<std::string> pointers_tested(const Seed& seed, const RunTrace& trace);
// Copies the values of the variables that both seeds have, matching them by name.
void copy_values(const Seed& from, const Input& values, Seed& to);

}  // namespace microflow
