#pragma once

#include <array>
#include <string>
#include <vector>

#include "binary/function_search.h"
#include "collect/capture_plan.h"

namespace microflow {

struct PlannedProbe {
  Instruction instruction;
  mf_action action{};

  mf_trap trap() const;
};

// What decides a call's probe floor.
struct FloorKind {
  ProbeKind start = ProbeKind::kStepped;
  bool is_hooked = false;  // it ends at a uretprobe

  auto operator<=>(const FloorKind&) const = default;  // NOLINT(modernize-use-nullptr)
};

// For each mf_trap.
using TrapCounts = std::array<int, MF_TRAP_KINDS>;

// Where one function is probed, and what is copied when a call is sampled.
struct FunctionPlan {
  FoundFunction found;
  Function function;  // as it will be stored
  CaptureMode capture = CaptureMode::kNone;
  PlannedProbe enter;
  PlannedProbe start;
  std::vector<PlannedProbe> exits;  // and loops
  std::vector<BufferPlan> buffers;
  bool leaves_unseen = false;

  // Whether its own code would allow a uretprobe in place of `exits`, and whether one is used.
  bool can_be_hooked = false;
  bool is_hooked = false;
  // The probed instruction changes a floating-point argument, so a held call is taken from after
  // it.
  bool is_held_late = false;

  bool is_replayed() const {
    return capture == CaptureMode::kLive || capture == CaptureMode::kHold;
  }
  FloorKind floor_kind() const { return {start.instruction.probe_kind, is_hooked}; }
  std::vector<PlannedProbe> probes() const;
  // What a plain call pays for.
  TrapCounts traps_per_call() const;
  std::vector<ProbeSite> sites() const;
};

// `index` is the function's number in BPF.
FunctionPlan plan_probes(const FoundFunction& found, uint16_t index, CaptureMode capture);

const char* role_name(uint8_t role);

}  // namespace microflow
