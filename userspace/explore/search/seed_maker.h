// Makes seeds as the user's options ask, and learns from runs what they should have been.
#pragma once

#include "explore/follower.h"
#include "explore/options.h"
#include "explore/seed_planner.h"
#include "explore/solver.h"

namespace microflow {

// Where a run first left what its seed provides for.
struct Overrun {
  const Region* region = nullptr;
  size_t decisions_before = 0;
  bool is_callers_fault = false;  // the length that it was given is more than the buffer has
};

class SeedMaker {
 public:
  SeedMaker(const ExploreOptions& options, Program& program, SymbolMap& symbols);

  // `call` is one of the program's.
  Seed make(const Call& call, std::set<std::string> nulls = {});
  // Changes its input until it meets the assumptions. False if none does.
  bool meet_assumptions(Seed& seed, Solver& solver);
  // True if an untyped argument was used as an address. Seeds made so far are then of no use.
  bool learn_pointer(const Seed& seed, const Input& input, const Course& course);

  const InputPlan& plan() const { return plan_; }

 private:
  const ExploreOptions& options_;
  Program& program_;
  SymbolMap& symbols_;
  InputPlan plan_;
  Terms terms_;
  uint64_t made_ = 0;
};

std::optional<Overrun> find_overrun(const Seed& seed, const Input& input, const Course& course);
// Those that the run compared with null before it used them.
std::vector<std::string> pointers_tested(const Seed& seed, const Course& course);
// For the variables that both have.
void copy_values(const Seed& from, const Input& values, Seed& to);

}  // namespace microflow
