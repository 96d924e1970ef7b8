// The model's output, a dependence graph: when each step passed each pipeline stage, and the last
// thing that it waited for there.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "explain/core/machine_state.h"
#include "model/results/explain_result.h"

namespace microflow {

// The stages, in pipeline order. A step with nothing to do in a stage passes it at once.
enum class Stage : uint8_t {
  kFetch,      // the front end starts to fetch it
  kDispatch,   // it is renamed, and enters the window
  kAddress,    // its access starts
  kTranslate,  // the TLB has answered, and a miss has its buffer
  kLoad,       // its data has come
  kIssue,      // its operation starts
  kComplete,
  kCommit,
};
inline constexpr std::array kStageNames = {"fetch", "dispatch", "address",  "translate",
                                           "load",  "issue",    "complete", "commit"};

// The stage at which an instruction leaves the scheduler.
inline Stage last_start_of(const InstructionCost& cost) {
  return cost.ports.empty() && cost.inputs.empty() ? Stage::kAddress : Stage::kIssue;
}

// The type of an edge: what a step waited for. "From" names where the edge starts.
enum class Wait : uint8_t {
  kPipeline,    // the fixed delay from one stage to the next
  kFetch,       // the front end's width, and taken branches
  kFetchQueue,  // room in the fetch queue
  kCodeMiss,    // an instruction cache miss
  kCodeTlbMiss,
  kDecode,      // the decoders' width, for code that is not in the operation cache
  kLateBranch,  // Prediction::kLate
  kMispredict,  // from the branch's result
  kDispatch,    // the dispatch width, and in-order dispatch
  kWindow,      // this and the next four: from the step that freed an entry
  kScheduler,
  kRegisters,
  kLoadQueue,
  kStoreQueue,
  kFence,
  kOperand,    // from the step that produced a register; it takes no time itself
  kPort,       // from the step that held the port
  kExecution,  // the operation's latency
  kTlbMiss,
  kCacheHit,      // L1's latency
  kCacheMiss,     // from its own translation, or from that of an older step that missed on the line
  kMissBuffer,    // from the step that held the buffer
  kStoreAddress,  // from an older store's address; see LoadStoreUnit::keep_order()
  kForwarding,    // from the store
  kFailedForwarding,
  kCommit,  // the commit width, and in-order commit
};
inline constexpr size_t kWaitCount = static_cast<size_t>(Wait::kCommit) + 1;

const char* name_of(Wait wait);
// The `kind` of a cause: "cache-miss", "tlb-miss", "mispredict", "dependency", "port", "front-end"
// or "window".
const char* kind_of(Wait wait);

// A node of the graph: one step at one stage.
struct Moment {
  StepIndex step = 0;
  Stage stage = Stage::kFetch;

  bool operator==(const Moment&) const = default;
};

struct WaitEdge {
  static constexpr StepIndex kStart = ~StepIndex{0};  // as `from.step`: the call's start, cycle 0

  Moment from;
  Moment to;
  Wait wait = Wait::kPipeline;
  Cycle cycles = 0;
  std::optional<uint8_t> port;  // for Wait::kPort: an index into DecodedCall::port_names

  // The step to blame for the wait: the branch, the holder of a resource, or otherwise `to.step`.
  StepIndex culprit() const;
};

// The cycle in which a stage was reached, and the last-arriving edge that decided it.
struct Arrival {
  Cycle cycle = 0;
  StepIndex from_step = WaitEdge::kStart;
  Stage from_stage = Stage::kFetch;
  Wait wait = Wait::kPipeline;
  uint8_t port = 0;
};

enum class Forwarding : uint8_t { kNone, kForwarded, kFailed };

// What happened to a step. If it has several accesses, each field holds the worst outcome.
struct StepEvents {
  Level data_level = Level::kL1;
  Level code_level = Level::kL1;
  TlbResult data_translation = TlbResult::kFirstTlb;
  TlbResult code_translation = TlbResult::kFirstTlb;
  Prediction prediction = Prediction::kRight;
  Forwarding forwarding = Forwarding::kNone;
  bool was_prefetched = false;  // a prefetcher had already requested the line from `data_level`
  bool was_fetched_by_wrong_path = false;
  bool was_evicted_by_wrong_path = false;
};

struct TimedStep {
  std::array<Arrival, kStageNames.size()> arrivals;
  StepEvents events;

  const Arrival& operator[](Stage stage) const { return arrivals[static_cast<size_t>(stage)]; }
  Arrival& operator[](Stage stage) { return arrivals[static_cast<size_t>(stage)]; }
};

inline constexpr uint32_t kMostCommitsPerCycle = 16;

struct Timeline {
  std::vector<TimedStep> steps;
  std::vector<WrongPathUse> wrong_paths;

  // The cycle in which the last step commits. The call occupies cycles 1 to this one.
  Cycle cycles() const { return steps.empty() ? 0 : steps.back()[Stage::kCommit].cycle; }
  Cycle cycle_of(Moment moment) const;
  WaitEdge edge_into(Moment moment) const;
};

}  // namespace microflow
