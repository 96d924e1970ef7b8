// Works out the values in a traced call's registers and memory, so that it can be led down a path
// that it did not take.
//
// A trace holds addresses but no values, so the call is emulated from its recorded start. What an
// instruction without semantics writes is unknown, and so is all that is computed from that. The
// trace keeps the emulation on course: it gives every branch, and the address of every access.
#pragma once

#include <functional>
#include <unordered_map>

#include "explain/core/call_decoder.h"
#include "symbolic/semantics/semantics.h"

namespace microflow {

// Emulation is slow, so it stops after this many steps of a call, and of its wrong paths.
inline constexpr StepIndex kMostEmulatedSteps = 1'000'000;

struct EmulatedInstruction {
  DecodedInstruction decoded;
  Operation operation;
  const Semantics* semantics = nullptr;

  // The operand through which it reads or writes memory, if any.
  const Operand* memory_operand() const;
};

// The code of one address space, decoded on demand.
class CodeCatalog {
 public:
  // `read` gives the bytes from an address on, or none if there is no code.
  CodeCatalog(CoreParameters core, std::function<ByteView(Address)> read)
      : decoder_(std::move(core)), read_(std::move(read)) {}

  CallDecoder& decoder() { return decoder_; }
  // Null if nothing decodes there. `code` is the instruction, if a trace has it.
  const EmulatedInstruction* at(uint64_t address, ByteView code = {});

 private:
  CallDecoder decoder_;
  std::function<ByteView(Address)> read_;
  std::unordered_map<uint64_t, std::optional<EmulatedInstruction>> known_;
};

// What a call starts from.
struct CallImage {
  Registers registers;
  uint64_t tls_base = 0;
  ShadowMemory::PageSource page_at;
  std::shared_ptr<CodeCatalog> code;
};

class CallEmulator {
 public:
  // The call must have an image.
  explicit CallEmulator(const DecodedCall& call);

  // Runs the steps before `step` that have not run yet.
  void advance_to(StepIndex step);
  const EmulatedInstruction& instruction_of(StepIndex step) const {
    return *instructions_[call_.steps[step]];
  }
  std::optional<uint64_t> value_of(Register reg);

  // Runs instructions from `start` on, and then undoes them. `visit` is given each one, with the
  // address of its data if that is known. It returns the address of the next, or nullopt to stop.
  using Visitor =
      std::function<std::optional<uint64_t>(const DecodedInstruction&, std::optional<Address>)>;
  void speculate(uint64_t start, const Visitor& visit);

 private:
  void run(const EmulatedInstruction& instruction);
  void run_step(const EmulatedInstruction& instruction, std::span<const Access> accesses);

  const DecodedCall& call_;
  std::vector<const EmulatedInstruction*> instructions_;  // by InstructionIndex
  Machine machine_;
  StepIndex next_step_ = 0;
  std::span<const Access> later_accesses_;
};

}  // namespace microflow
