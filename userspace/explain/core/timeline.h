// When each step passed each stage, and what it last waited for: the dynamic part of the graph.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "mfir/machine_state.h"

namespace microflow {

// In order of time. A step with nothing to do in a stage passes it at once.
enum class Stage : uint8_t {
  kFetch,      // the front end turns to it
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

// The type of an edge.
enum class Wait : uint8_t {
  kPipeline,    // the way from one stage to the next
  kFetch,       // the front end's width, and taken branches
  kFetchQueue,  // for room in it
  kCodeMiss,    // in the instruction cache
  kCodeTlbMiss,
  kLateBranch,  // Prediction::kLate
  kMispredict,  // from the branch's result
  kDispatch,    // its width, and its order
  kWindow,      // these four come from the step that gave up its entry
  kScheduler,
  kLoadQueue,
  kStoreQueue,
  kFence,
  kOperand,    // from the step that produced a register; it takes no time itself
  kPort,       // from the step that held it
  kExecution,  // the operation's latency
  kTlbMiss,
  kCacheHit,      // L1's latency
  kCacheMiss,     // from its own translation, or from that of the step that asked for the line
  kMissBuffer,    // from the step that held it
  kStoreAddress,  // of an older store, for a load that has overtaken its own store before
  kForwarding,    // from the store
  kFailedForwarding,
  kCommit,  // its width, and its order
};
inline constexpr size_t kWaitCount = static_cast<size_t>(Wait::kCommit) + 1;

const char* name_of(Wait wait);
// The `kind` of a cause: "cache-miss", "tlb-miss", "mispredict", "dependency", "port", "front-end"
// or "window".
const char* kind_of(Wait wait);

// A step at a stage.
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
  std::optional<uint8_t> port;  // for Wait::kPort, into DecodedCall::port_names

  // The step to name as the cause: the branch, the holder of a resource, or else `to.step`.
  StepIndex culprit() const;
};

// When a stage was reached, and by which edge: the last to arrive.
struct Arrival {
  Cycle cycle = 0;
  StepIndex from_step = WaitEdge::kStart;
  Stage from_stage = Stage::kFetch;
  Wait wait = Wait::kPipeline;
  uint8_t port = 0;
};

enum class Forwarding : uint8_t { kNone, kForwarded, kFailed };

// The worst of each kind, if it has several accesses.
struct StepEvents {
  Level data_level = Level::kL1;
  Level code_level = Level::kL1;
  TlbResult data_translation = TlbResult::kFirstTlb;
  TlbResult code_translation = TlbResult::kFirstTlb;
  Prediction prediction = Prediction::kRight;
  Forwarding forwarding = Forwarding::kNone;
  bool was_prefetched = false;  // the line was on its way from `data_level`, or had come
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

  // The call takes cycles 1 to this, in the last of which its last step commits.
  Cycle cycles() const { return steps.empty() ? 0 : steps.back()[Stage::kCommit].cycle; }
  Cycle cycle_of(Moment moment) const;
  WaitEdge edge_into(Moment moment) const;
};

}  // namespace microflow
