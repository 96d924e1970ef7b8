// A TAGE predictor (Seznec and Michaud, 2006) indexed by the path of taken branches, with a branch
// target buffer and a return stack. No vendor publishes its design, so this matches real predictors
// only in kind and size.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "explain/core/cache.h"
#include "explain/core/machine_state.h"

namespace microflow {

class BranchPredictor {
 public:
  explicit BranchPredictor(const CoreParameters& core);

  // Predicts where `branch` goes, and then learns that it went to `next`.
  Prediction resolve(const Instruction& branch, uint64_t next);
  // After Prediction::kWrong: where the predictor had the branch go, if it had any idea.
  std::optional<uint64_t> wrong_target() const { return wrong_target_; }

  // Predicts the branches of a wrong path, by their addresses alone. It learns nothing from them,
  // and its return stack is a copy, since cores repair theirs.
  class Lookahead {
   public:
    explicit Lookahead(const BranchPredictor& predictor)
        : predictor_(predictor), returns_(predictor.return_stack_), depth_(predictor.call_depth_) {}

    // The address of the next instruction, if the predictor has any idea.
    std::optional<uint64_t> after(const Instruction& instruction);
    bool would_overwrite_return() const { return depth_ < predictor_.call_depth_; }

   private:
    const BranchPredictor& predictor_;
    std::array<uint64_t, 32> returns_;
    size_t depth_;
  };

  // Models running thousands of unrelated branches: the target buffer is cleared, but most entries
  // of the history tables survive.
  void scrub();
  // Overwrites the path history with a fixed one, as the runner does before each call.
  void fill_history();

 private:
  static constexpr std::array<uint32_t, 8> kHistoryLengths = {2, 4, 8, 16, 32, 64, 128, 256};

  struct Guess {
    uint32_t next = 0;  // the low half of the address
    uint16_t tag = 0;
    uint8_t confidence = 0;
    uint8_t usefulness = 0;

    void learn(uint32_t actual);
  };

  // Real predictors do not follow a history for a branch that is only biased. `trust` counts how
  // much more often the history has been right than the bias, when it is unsure and when it is
  // sure.
  struct Bias {
    int8_t taken = 0;
    std::array<int8_t, 2> trust{};
  };

  Prediction predict_direction(uint64_t address, uint32_t next, bool is_taken);
  Prediction correct_by_bias(uint64_t address, bool is_taken, bool is_sure, Prediction prediction);
  Prediction predict_target(uint64_t address, uint32_t next);
  bool returns_to(uint64_t next);
  void extend_path(uint64_t branch);
  uint64_t hash_of(uint64_t address, size_t table) const;

  LruCache taken_before_;
  std::vector<Guess> by_address_;
  std::vector<Bias> biases_;
  // One table for each history length that the core supports.
  std::vector<std::vector<Guess>> by_history_;
  uint32_t indirect_histories_;
  std::vector<Guess> indirect_targets_;
  // A ring of rolling hashes of the whole path, one after each recent taken branch. The hash of any
  // history length can be computed from two of them.
  std::array<uint64_t, 512> path_hashes_{};
  uint64_t taken_count_ = 0;
  std::array<uint64_t, 32> return_stack_{};
  size_t call_depth_ = 0;
  std::optional<uint64_t> wrong_target_;
};

}  // namespace microflow
