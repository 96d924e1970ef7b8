// Executes the log of a native run symbolically, to find how the inputs decided the run's path.
#pragma once

#include <map>
#include <unordered_map>

#include "explore/inputs/path_runner.h"
#include "explore/inputs/symbol_map.h"
#include "symbolic/semantics/semantics.h"

namespace microflow {

// The address of a conditional or indirect jump, and the address that it went to.
using BranchEdge = std::pair<Address, Address>;

struct RunTrace {
  std::optional<Verdict> failure;
  ReturnRegisters returned{};
  bool is_cut = false;  // the run was too long to follow to its end
  uint64_t instruction_count = 0;
  uint64_t path = 0;  // a hash that identifies the path
  uint64_t sort_key = 0;

  std::vector<Decision> decisions;
  std::vector<BranchEdge> edges;
  std::vector<Address> instructions;  // each once, in the order that they first ran
  Address last_target;                // the target of the last indirect jump or call
  RegisterMask registers_read = 0;    // those that were read before they were written
  std::vector<Touch> touches;
  std::vector<NullTest> null_tests;
  // The instructions at which a symbolic value was replaced by this run's concrete one, each with
  // the reason.
  std::map<Address, std::string_view> approximations;
};

class Follower {
 public:
  Follower(Program& program, SymbolMap& symbols)
      : program_(program), symbols_(symbols), runner_(program, TraceDetail::kValues) {}

  RunTrace follow(const Seed& seed, const Input& input);
  // Much quicker than follow(), since it does no symbolic execution. It gives only how the run
  // ended, its edges and its instruction count.
  RunTrace skim(const Seed& seed, const Input& input);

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
    std::vector<Address> targets;  // where the block went during `last_run`
  };
  class Walk;

  // Consumes the next block's number from the log, and returns that block. Null at the log's end.
  Steps* take_block(std::span<const uint64_t>& log);
  Address next_block(std::span<const uint64_t> log) const;
  // Records the edge from the block to `target`. Returns true on the block's first visit in this
  // run.
  bool note_edge(Steps& steps, Address target, RunTrace& trace) const;

  Program& program_;
  SymbolMap& symbols_;
  PathRunner runner_;
  std::unordered_map<uint64_t, Steps> blocks_;
  uint64_t runs_ = 0;
};

}  // namespace microflow
