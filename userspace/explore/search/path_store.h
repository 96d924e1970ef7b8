// Stores the paths that will be reported. Each is checked by running its input on the original,
// uninstrumented code.
#pragma once

#include <list>
#include <unordered_map>

#include "explore/inputs/seed_planner.h"
#include "explore/search/follower.h"
#include "explore/search/gaps.h"
#include "model/results/explore_result.h"
#include "sandbox/call_memory.h"

namespace microflow {

struct KeptPath {
  const Seed* seed = nullptr;
  Input input;
  uint64_t hash = 0;
  uint64_t sort_key = 0;
  std::vector<const Term*> conditions;
  Call call;  // ready to be stored
  CheckedCall checked;
  ExploredPath shown;
};

enum class Novelty : uint8_t { kPath, kEdge, kSeed };

class PathStore {
 public:
  static constexpr size_t kMostPaths = 2000;

  PathStore(Program& program, SymbolMap& symbols, const InputPlan& plan, Gaps& gaps)
      : program_(program), symbols_(symbols), plan_(plan), gaps_(gaps) {}

  // Marks the run's path as seen. Returns false if it had been seen before.
  bool is_new(const RunTrace& trace) { return seen_.insert(trace.path).second; }
  // Checks and stores a path. Once the store is full, it accepts only a seed, a path with a new
  // edge, or the longest path so far.
  void keep(const Seed& seed, const Input& input, const RunTrace& trace, Novelty novelty);
  void keep_slowest(const Seed& seed, const Input& input, const RunTrace& trace,
                    uint64_t instruction_count);

  uint64_t seen() const { return seen_.size(); }
  std::list<KeptPath>& paths() { return paths_; }
  const std::set<Address>& code_used() const { return sandbox_.code_used(); }

 private:
  KeptPath check(const Seed& seed, const Input& input, const RunTrace& trace);
  void run_natively(const RunTrace& trace, KeptPath& path);

  Program& program_;
  SymbolMap& symbols_;
  const InputPlan& plan_;
  Gaps& gaps_;
  Sandbox sandbox_;
  std::unordered_set<uint64_t> seen_;
  std::list<KeptPath> paths_;
  uint64_t instructions_kept_ = 0;
  uint64_t longest_ = 0;
  const KeptPath* slowest_ = nullptr;
};

}  // namespace microflow
