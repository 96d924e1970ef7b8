// The paths that are kept, each checked by running its input on the original code.
#pragma once

#include <list>
#include <unordered_map>

#include "explore/follower.h"
#include "explore/gaps.h"
#include "explore/seed_planner.h"
#include "replay/call_memory.h"
#include "view/explore_result.h"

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

class PathBook {
 public:
  static constexpr size_t kMostPaths = 2000;

  PathBook(Program& program, SymbolMap& symbols, const InputPlan& plan, Gaps& gaps)
      : program_(program), symbols_(symbols), plan_(plan), gaps_(gaps) {}

  // Notes that it has been seen. False if it had been before.
  bool is_new(const Course& course) { return seen_.insert(course.path).second; }
  // Past the limits, only if it is more than a new path, or the longest yet.
  void keep(const Seed& seed, const Input& input, const Course& course, Novelty novelty);
  void keep_slowest(const Seed& seed, const Input& input, const Course& course,
                    uint64_t instruction_count);

  uint64_t seen() const { return seen_.size(); }
  std::list<KeptPath>& paths() { return paths_; }
  const std::set<Address>& code_used() const { return sandbox_.code_used(); }

 private:
  KeptPath check(const Seed& seed, const Input& input, const Course& course);
  void run_natively(const Course& course, KeptPath& path);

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
