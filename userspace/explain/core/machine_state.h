// Models the contents of the caches, the TLBs and the branch predictor. None of these depends on
// timing, so a call goes through them once, and every run of the core model reuses the outcomes.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "explain/core/cache.h"
#include "explain/core/decoded_call.h"
#include "measure/conditioner.h"

namespace microflow {

enum class TlbResult : uint8_t { kFirstTlb, kSecondTlb, kPageWalk };

// A line that was not in L1, or whose page was not in the first TLB.
struct LineMiss {
  static constexpr StepIndex kOnDemand = ~StepIndex{0};

  Address line;
  StepIndex step = 0;
  StepIndex prefetched_by = kOnDemand;  // the step that triggered the hardware prefetch
  Level level = Level::kL1;
  TlbResult translation = TlbResult::kFirstTlb;
  bool has_cold_page_table = false;  // its page walk has to go to DRAM
  uint8_t lines_apart = 1;           // the stride of the stream that prefetched it
};

enum class Prediction : uint8_t {
  kRight,
  kOverridden,  // correct, but only after a slower, history-based prediction overrode the first
  kLate,  // a direct branch that was not in the target buffer, so the decoder redirected fetch
  kWrong,
};

// One instruction after a mispredicted branch, with the caches as they were at the branch.
struct WrongStep {
  const DecodedInstruction* decoded = nullptr;
  Address data;  // 0 unless it reads memory, at an address that is known
  Level data_level = Level::kL1;
  TlbResult translation = TlbResult::kFirstTlb;
  Level code_level = Level::kL1;
  bool has_cold_page_table = false;
  bool is_mapped = false;          // otherwise its load gets no further than the page walk
  bool overwrites_return = false;  // it calls, after returning from a call of the right path
};

// As many steps as could fit in the window. Timing decides how many of them the core gets to.
struct WrongPath {
  StepIndex step = 0;  // the branch
  std::vector<WrongStep> steps;
};

struct FirstLevel {
  LruCache data_cache;
  LruCache data_tlb;
};

// What happens to a call's right path, if no wrong path disturbs it.
struct Outcomes {
  // Both lists are ordered by step.
  std::vector<LineMiss> data_misses;
  std::vector<LineMiss> code_misses;
  std::vector<Prediction> predictions;  // for each step
  std::vector<bool> needs_decoding;     // likewise: it was not in the operation cache
  std::vector<WrongPath> wrong_paths;
  std::optional<FirstLevel> at_start;  // if wrong paths were followed
};

// The state starts with everything cold. To model a TimingRequest, call run() once for each
// warm-up, then prepare(), then run() again for the outcomes. To model the recorded order, run()
// the calls one after another.
class MachineState {
 public:
  explicit MachineState(const CoreParameters& core);
  MachineState(const MachineState& other);
  ~MachineState();

  Outcomes run(const DecodedCall& call);
  // Like run(), and also follows the wrong paths, which takes far longer.
  Outcomes run_closely(const DecodedCall& call);

  // Applies to the model the actions that the runner performs on the real CPU.
  void prepare(const Preparation& preparation);
  // Puts the line that holds `address` in `level`, and evicts it from the levels nearer the core.
  void place(Address address, Level level);
  void flush_tlbs();
  void forget_branches();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace microflow
