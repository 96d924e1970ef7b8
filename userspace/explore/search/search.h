// Concolic search: follow a run, solve for another way at one of its decisions, and run that.
#pragma once

#include <deque>
#include <functional>

#include "explore/climber.h"
#include "explore/frontier.h"
#include "explore/path_book.h"
#include "explore/seed_maker.h"

namespace microflow {

class Search {
 public:
  // Is asked between steps, with the paths found so far. Gives the reason to stop, if there is one.
  using Watch = std::function<std::optional<std::string>(uint64_t paths)>;

  Search(const ExploreOptions& options, Program& program, SymbolMap& symbols, SeedMaker& maker);

  // False if the seed maker has learnt something, so that it has to begin again.
  bool run(int64_t deadline_ns, const Watch& watch);
  // All but the paths.
  void report(ExploreResult& result);

  PathBook& book() { return book_; }

 private:
  bool should_stop();
  void start_from_calls();
  bool start_from(Seed seed);
  void try_null_pointers(const Seed& seed, const Input& input, const Course& course);

  Course follow(const Seed& seed, const Input& input);
  void note_gaps(const Seed& seed, const Course& course);
  // False if the input is not one that a caller could give.
  bool take_in(const Seed& seed, const Input& input, const Course& course, Novelty least);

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
  Coverage coverage_;
  Frontier frontier_;
  PathBook book_;
  Climber climber_;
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
