// What the caches, the TLBs and the branch predictor hold. None of it depends on timing, so a call
// goes through them once, and every run of the core model reuses the outcomes.
#pragma once

#include <memory>
#include <vector>

#include "mfir/decoded_call.h"
#include "replay/conditioner.h"

namespace microflow {

enum class TlbResult : uint8_t { kFirstTlb, kSecondTlb, kPageWalk };

// A line that was not in L1, or whose page was not in the first TLB.
struct LineMiss {
  static constexpr StepIndex kOnDemand = ~StepIndex{0};

  Address line;
  StepIndex step = 0;
  StepIndex prefetched_by = kOnDemand;  // the step that made the hardware ask for it
  Level level = Level::kL1;
  TlbResult translation = TlbResult::kFirstTlb;
  bool has_cold_page_table = false;  // its walk goes to memory
  uint8_t lines_apart = 1;           // in the stream that it was prefetched in
};

enum class Prediction : uint8_t {
  kRight,
  kOverridden,  // right, but only once the branch's history had overruled a quicker guess
  kLate,        // a direct branch that the predictor did not know, which the decoder put right
  kWrong,
};

struct Outcomes {
  // In the order of their steps.
  std::vector<LineMiss> data_misses;
  std::vector<LineMiss> code_misses;
  std::vector<Prediction> predictions;  // for each step
};

// It starts with everything cold. To follow a Shot: run() once for each warm-up, then prepare(),
// then run() for the outcomes. For the recorded order, run() the calls one after another.
class MachineState {
 public:
  explicit MachineState(const CoreParameters& core);
  MachineState(const MachineState& other);
  ~MachineState();

  Outcomes run(const DecodedCall& call);

  // Does to the model what the runner does to the CPU.
  void prepare(const Preparation& preparation);
  // Leaves the line that holds `address` in that level, and no nearer.
  void place(Address address, Level level);
  void flush_tlbs();
  void forget_branches();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace microflow
