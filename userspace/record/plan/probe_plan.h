// Chooses the instructions at which a function is probed.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "binary/functions/function_search.h"
#include "record/plan/capture_plan.h"
#include "record/plan/condition.h"

namespace microflow {

inline constexpr size_t kMaxFunctions = 256;
// Several functions can end at one instruction, through tail calls.
inline constexpr size_t kMaxProbesAtSite = 16;

// What a probe's hit means. Probes at one instruction act in this order.
enum class ProbeRole : uint8_t {
  kReturned,   // the instruction after a call: the call is over
  kEnter,      // the arguments are still intact
  kStart,      // the clock starts
  kLoop,       // a jump to the first instruction
  kReturn,     // a `ret`, or a region's end
  kEscape,     // the pass can no longer reach its region's end
  kUretprobe,  // the call is over
  kDoorbell,   // a stub has something to tell BPF
};

// How the kernel gets past a probed instruction, which decides what a hit costs.
enum TrapKind : uint8_t { kEmulatedTrap, kSteppedTrap, kUretprobeTrap, kTrapKindCount };

// The stack growth of a probe that is hit after the call has returned.
inline constexpr int32_t kReturnAddressPopped = -8;

// A call is known by the stack address of its return address, and a pass through a region by that
// of its host function. This says to which register a probe's stack growth is added to find it.
enum class FrameBase : uint8_t { kOwnRsp, kHostRsp, kHostRbp };

struct PlannedProbe {
  Instruction instruction;
  uint16_t function = 0;  // index into the function plans
  ProbeRole role = ProbeRole::kEnter;
  int32_t stack_growth = 0;  // the base plus this is rsp at the function's entry
  // For kEnter and kStart: bytes from the function's first instruction.
  uint32_t entry_distance = 0;
  bool is_own_loop = false;  // for kLoop: the jump is in the function itself
  // If it is dropped, calls are still paired once their return sites have been probed.
  bool is_optional = false;
  RegisterMask overwritten = 0;  // for a patched kEnter: since the function's first instruction
  FrameBase frame = FrameBase::kOwnRsp;

  TrapKind trap() const;
};

// Instructions of which any one will do for a probe, the best first.
using Choices = std::vector<PlannedProbe>;

// What decides a call's probe floor.
struct FloorKind {
  ProbeKind start = ProbeKind::kStepped;
  bool uses_uretprobe = false;  // it ends at a uretprobe
  bool is_patched = false;      // stubs time it, so the other two do not matter

  auto operator<=>(const FloorKind&) const = default;  // NOLINT(modernize-use-nullptr)
};

inline constexpr FloorKind kPatchedFloor{.is_patched = true};

// A number of traps for each TrapKind.
using TrapCounts = std::array<int, kTrapKindCount>;

// Where one function is probed, and what is copied when a call is sampled.
struct FunctionPlan {
  FoundFunction found;
  Function function;  // as it will be stored
  CaptureMode capture = CaptureMode::kNone;
  PlannedProbe enter;
  PlannedProbe start;
  // The probes on `ret` instructions, and on jumps back to the entry.
  std::vector<PlannedProbe> exits;
  std::vector<BufferPlan> buffers;
  Condition when;
  RegisterMask used_registers = 0;  // the argument registers that its code may read
  bool leaves_unseen = false;

  // Whether the function's code would allow a uretprobe in place of `exits`, and whether one is
  // used.
  bool allows_uretprobe = false;
  bool uses_uretprobe = false;
  // The probed instruction changes a floating-point argument, so a held call is recorded as
  // starting just after that instruction.
  bool is_held_late = false;

  bool is_replayed() const { return capture >= CaptureMode::kLive; }
  bool may_hold() const { return capture >= CaptureMode::kHold; }
  bool is_patched() const { return function.probes == ProbeMethod::kPatch; }
  FloorKind floor_kind() const {
    return is_patched() ? kPatchedFloor : FloorKind{start.instruction.probe_kind, uses_uretprobe};
  }
  std::vector<PlannedProbe> probes() const;
  // Those of `exits` that are returns outside the function's own code.
  std::vector<PlannedProbe> exits_in_callees() const;
  // The traps that one call takes if it does not loop back to its entry.
  TrapCounts traps_per_call() const;
  std::vector<ProbeSite> sites() const;
};

// `index` is the function's place among the plans.
FunctionPlan plan_probes(const FoundFunction& found, uint16_t index, CaptureMode capture);
// Only the probes' places, without what they copy. Several threads may call it at once.
FunctionPlan place_probes(const FoundFunction& found, uint16_t index, CaptureMode capture);

// Drops optional probes from any instruction where more functions end than kMaxProbesAtSite.
void thin_crowded_sites(std::vector<FunctionPlan>& plans);

const char* role_name(ProbeRole role);

}  // namespace microflow
