// Concolic search for a function's paths. It runs an input natively, executes the run's log
// symbolically, solves for an input that goes another way at one decision, and runs that input.
//
// The search may be incomplete: it has limits, and some instructions have no symbolic semantics.
// Each such reason is collected in Gaps and reported.
#pragma once

#include <deque>
#include <functional>

#include "explore/search/frontier.h"
#include "explore/search/hill_climber.h"
#include "explore/search/path_store.h"
#include "explore/search/seed_maker.h"

namespace microflow {

class Search {
 public:
  // Called between steps with the number of paths found so far. Returns a reason to stop, if any.
  using Watch = std::function<std::optional<std::string>(uint64_t paths)>;

  Search(const ExploreOptions& options, Program& program, SymbolMap& symbols, SeedMaker& maker);

  // Returns false if the seed maker found that an untyped argument is a pointer. The seeds are then
  // out of date, and the caller must start a new search.
  bool run(int64_t deadline_ns, const Watch& watch);
  // Fills in everything in the result except the paths.
  void report(ExploreResult& result);

  PathStore& store() { return store_; }

 private:
  bool should_stop();
  void start_from_calls();
  bool start_from(Seed seed);
  void try_null_pointers(const Seed& seed, const Input& input, const RunTrace& trace);

  RunTrace follow(const Seed& seed, const Input& input);
  void note_gaps(const Seed& seed, const RunTrace& trace);
  // Adds a run to the coverage, the stored paths and the frontier. Returns false if the input is
  // invalid, because the run overran a buffer that is shorter than its length argument.
  bool take_in(const Seed& seed, const Input& input, const RunTrace& trace, Novelty least);

  Answer solve(const Fork& fork, Input& input);
  bool solve_next();
  void mutate_next();
  void climb();

  void drop_unread_arguments(ExploreResult& result);

  const ExploreOptions& options_;
  Program& program_;
  SymbolMap& symbols_;
  SeedMaker& maker_;
  int64_t deadline_ns_ = 0;
  Watch watch_;
  std::optional<std::string> stop_reason_;
  bool is_outdated_ = false;

  Gaps gaps_;
  Follower follower_;
  Solver solver_;
  BranchCoverage coverage_;
  Frontier frontier_;
  PathStore store_;
  HillClimber hill_climber_;
  Mutator mutator_;

  std::deque<Seed> seeds_;
  std::set<std::pair<RowId, std::set<std::string>>> nulls_tried_;
  std::deque<Seed> null_seeds_waiting_;
  std::vector<Candidate> corpus_;                            // for a search without the solver
  std::unordered_map<uint64_t, uint64_t> production_calls_;  // by path
  std::set<Address> approximated_;
  RegisterMask registers_read_ = 0;
  SearchCounts counts_;
};

}  // namespace microflow
