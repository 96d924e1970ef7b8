// A TAGE predictor (Seznec and Michaud, 2006) over the path of taken branches, with a target buffer
// and a return stack. No vendor publishes its own, so this is only of the same kind and size.
#pragma once

#include <array>
#include <vector>

#include "mfir/cache.h"
#include "mfir/machine_state.h"

namespace microflow {

class BranchPredictor {
 public:
  explicit BranchPredictor(const CoreParameters& core);

  // Predicts where `branch` goes, and then learns that it went to `next`.
  Prediction resolve(const Instruction& branch, uint64_t next);
  // What running thousands of other branches does. It leaves most of the history tables as they
  // were.
  void scrub();
  // What the runner does before each call.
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

  Prediction predict_direction(uint64_t address, uint32_t next);
  Prediction predict_target(uint64_t address, uint32_t next);
  bool returns_to(uint64_t next);
  void extend_path(uint64_t branch);
  uint64_t hash_of(uint64_t address, size_t table) const;

  LruCache taken_before_;
  std::vector<Guess> by_address_;
  std::vector<std::vector<Guess>> by_history_;  // for those lengths that the core has
  uint32_t indirect_histories_;
  std::vector<Guess> indirect_targets_;
  // A rolling hash of the whole path, as it was after each of the last taken branches.
  std::array<uint64_t, 512> path_hashes_{};
  uint64_t taken_count_ = 0;
  std::array<uint64_t, 32> return_stack_{};
  size_t call_depth_ = 0;
};

}  // namespace microflow
