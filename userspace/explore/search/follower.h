// Goes through the log of a native run, and works out how its inputs steered it.
#pragma once

#include <map>
#include <unordered_map>

#include "explore/path_runner.h"
#include "explore/semantics.h"
#include "explore/symbol_map.h"

namespace microflow {

// Of a conditional or an indirect jump.
using BranchEdge = std::pair<Address, Address>;

struct Course {
  std::optional<Verdict> failure;
  ReturnRegisters returned{};
  bool is_cut = false;  // it went on beyond what could be followed
  uint64_t instruction_count = 0;
  uint64_t path = 0;  // a hash
  uint64_t sort_key = 0;

  std::vector<Decision> decisions;
  std::vector<BranchEdge> edges;
  std::vector<Address> instructions;  // each once, in the order that they first ran
  Address last_target;                // of an indirect jump or call
  RegisterMask registers_read = 0;    // before they were written
  std::vector<Touch> touches;
  std::vector<NullTest> null_tests;
  // Where a value that depended on the inputs was replaced by this run's, and what did that.
  std::map<Address, std::string_view> approximations;
};

class Follower {
 public:
  Follower(Program& program, SymbolMap& symbols)
      : program_(program), symbols_(symbols), runner_(program, TraceDetail::kValues) {}

  Course follow(const Seed& seed, const Input& input);
  // Only its failure, edges and instruction count, which is much quicker.
  Course skim(const Seed& seed, const Input& input);

 private:
  struct Step {
    Instruction instruction;
    Operation operation;
    const Semantics* semantics = nullptr;
    RegisterMask logged = 0;
    std::optional<LibraryFunction> calls;
  };
  struct Steps {
    std::vector<Step> list;
    size_t words = 0;
    uint64_t last_run = 0;
    std::vector<Address> targets;  // in that run
  };
  class Walk;

  // Null at the log's end.
  Steps* take_block(std::span<const uint64_t>& log);
  Address next_block(std::span<const uint64_t> log) const;
  // True if it is the block's first time in this run.
  bool note_edge(Steps& steps, Address target, Course& course) const;

  Program& program_;
  SymbolMap& symbols_;
  PathRunner runner_;
  std::unordered_map<uint64_t, Steps> blocks_;
  uint64_t runs_ = 0;
};

}  // namespace microflow
