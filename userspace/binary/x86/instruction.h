// Decodes an x86-64 instruction into what probe placement and control-flow analysis need to know.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "model/registers.h"

namespace microflow {

enum class Flow : uint8_t {
  kNext,
  kJump,
  kConditionalJump,
  kIndirectJump,
  kCall,
  kIndirectCall,
  kReturn,
  kStop,  // ud2, hlt, int3
};

// What the kernel does with an instruction that carries a uprobe. It emulates a few kinds; all
// others it copies elsewhere and single-steps, which takes a second trap.
enum class ProbeKind : uint8_t { kPush, kBranch, kJump, kCall, kNop, kStepped, kUnprobeable };
inline constexpr size_t kProbeKindCount = static_cast<size_t>(ProbeKind::kUnprobeable);

constexpr bool is_emulated(ProbeKind kind) { return kind < ProbeKind::kStepped; }
const char* name_of(ProbeKind kind);

// What an instruction does with rsp, apart from adding a constant or addressing memory.
enum class StackUse : uint8_t { kNone, kPush, kPop, kSetFramePointer, kLeave, kCopy };

// A memory operand that is based on rsp or rbp.
struct FrameOperand {
  Register base = kRsp;
  int64_t offset = 0;
  int64_t size = 0;
};

// Bit N stands for xmmN, up to xmm7.
using VectorMask = uint8_t;

// What an instruction reads from the machine. rdseed counts as rdrand.
enum class MachineRead : uint8_t { kNone, kRdtsc, kRdtscp, kCpuid, kRdrand32, kRdrand64 };

struct Instruction {
  uint64_t address = 0;
  uint8_t length = 0;
  Flow flow = Flow::kNext;
  ProbeKind probe_kind = ProbeKind::kStepped;
  uint64_t target = 0;                    // of a direct jump or call
  std::optional<uint64_t> loads_address;  // by a lea relative to rip
  std::optional<uint8_t> condition;       // of a jcc, as in its opcode
  RegisterMask reads = 0;
  RegisterMask writes = 0;
  // Bytes subtracted from rsp, or nullopt if rsp changes other than by adding or subtracting a
  // constant.
  std::optional<int64_t> stack_growth = 0;
  std::optional<int64_t> stack_store;  // a store at this offset from rsp
  bool stores_elsewhere = false;
  StackUse stack_use = StackUse::kNone;
  std::optional<FrameOperand> frame_operand;
  VectorMask vector_reads = 0;
  VectorMask vector_writes = 0;
  bool enters_kernel = false;
  bool is_system_call = false;
  MachineRead machine_read = MachineRead::kNone;
  bool is_padding = false;
  bool is_slow = false;  // may take far more than a few cycles, even on cached data

  uint64_t next() const { return address + length; }
  bool has_target() const {
    return flow == Flow::kJump || flow == Flow::kConditionalJump || flow == Flow::kCall;
  }
  bool is_call() const { return flow == Flow::kCall || flow == Flow::kIndirectCall; }
  bool falls_through() const {
    return flow == Flow::kNext || flow == Flow::kConditionalJump || is_call();
  }
};

// Decodes the instruction that `code` starts with.
std::optional<Instruction> decode(ByteView code, uint64_t address);

// Disassembles the first instruction of `code` in Intel syntax.
std::string disassemble(ByteView code, uint64_t address);

// The extension that an instruction belongs to, such as "AVX512F_512"; empty for the base set.
std::string instruction_set_of(ByteView code);

}  // namespace microflow
