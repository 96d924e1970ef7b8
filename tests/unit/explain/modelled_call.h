// Builds synthetic traces and models them, so that the tests behave the same on any CPU.
#pragma once

#include <deque>
#include <map>

#include "explain/core/call_decoder.h"
#include "explain/core/core_model.h"

namespace microflow {

class MadeUpTrace {
 public:
  static constexpr uint64_t kStart = 0x400000;

  // Places a block directly after the previous one, and returns its number.
  size_t add_block(const std::vector<Bytes>& instructions) {
    Block& block = blocks_.emplace_back();
    for (const Bytes& code : instructions) {
      block.emplace_back(code, end_);
      end_ += code.size();
      code_.insert(code_.end(), code.begin(), code.end());
    }
    return blocks_.size() - 1;
  }

  // Leaves a gap before the next block.
  void skip(uint64_t bytes) {
    end_ += bytes;
    code_.resize(end_ - kStart);
  }

  ByteView code_from(Address address) const {
    return ByteView(code_).subspan(std::min(address.value() - kStart, code_.size()));
  }

  uint64_t address_of(size_t block, size_t place) const {
    return blocks_.at(block).at(place).instruction.address;
  }

  // Appends one execution of the block. `next_address` is called for each memory operand.
  template <typename Addresses>
  void run(size_t block, Addresses&& next_address) {
    trace.blocks.push_back(&blocks_.at(block));
    for (const TracedInstruction& traced : blocks_.at(block)) {
      const auto step = static_cast<uint32_t>(trace.instruction_count++);
      for (const MemoryOperand& operand : traced.operands) {
        const Address start(next_address());
        trace.accesses.push_back(
            {step, 0, operand.reads, operand.writes, {start, start + operand.size}});
      }
    }
  }

  void run(size_t block) {
    run(block, [] { return 0x1000'0000; });
  }

  Trace trace;

 private:
  std::deque<Block> blocks_;
  Bytes code_;
  uint64_t end_ = kStart;
};

// The named core, with a small last-level cache that is quicker to set up.
inline CoreParameters test_core(const std::string& cpu = "znver3") {
  CoreParameters core = core_named(cpu);
  core.last_cache = {16384, 16};
  return core;
}

inline CallDecoder& decoder_for(const std::string& cpu) {
  static std::map<std::string, CallDecoder> decoders;
  return decoders.try_emplace(cpu, core_named(cpu)).first->second;
}

struct ModelledCall {
  CoreParameters core;
  DecodedCall call;
  Outcomes outcomes;
  Timeline timeline;

  // `prepare` changes the state that the warm-ups have left.
  template <typename Prepare>
  ModelledCall(const MadeUpTrace& made, CoreParameters parameters, int warm_ups, Prepare prepare)
      : core(std::move(parameters)), call(decoder_for(core.cpu).decode(made.trace)) {
    MachineState state(core);
    for (int round = 0; round < warm_ups; ++round) state.run(call);
    prepare(state);
    outcomes = state.run(call);
    timeline = simulate(call, outcomes, core);
  }

  explicit ModelledCall(const MadeUpTrace& made, CoreParameters parameters = test_core(),
                        int warm_ups = 2)
      : ModelledCall(made, std::move(parameters), warm_ups, [](MachineState&) {}) {}

  Cycle cycles_if(const Counterfactual& counterfactual) const {
    return count_cycles(call, outcomes, core, counterfactual);
  }
};

namespace x86 {
inline const Bytes kAdd = {0x48, 0x01, 0xd0};                  // add rax, rdx
inline const Bytes kMultiply = {0x48, 0x0f, 0xaf, 0xc2};       // imul rax, rdx
inline const Bytes kMultiplyApart = {0x48, 0x6b, 0xca, 0x07};  // imul rcx, rdx, 7
inline const Bytes kDivide = {0xc5, 0xf3, 0x5e, 0xc2};         // vdivsd xmm0, xmm1, xmm2
inline const Bytes kZero = {0x31, 0xc0};                       // xor eax, eax
inline const Bytes kNop = {0x90};
inline const Bytes kChase = {0x48, 0x8b, 0x00};        // mov rax, [rax]
inline const Bytes kLoad = {0x48, 0x8b, 0x07};         // mov rax, [rdi]
inline const Bytes kStore = {0x48, 0x89, 0x07};        // mov [rdi], rax
inline const Bytes kStoreByte = {0x88, 0x07};          // mov [rdi], al
inline const Bytes kAddToMemory = {0x48, 0x01, 0x07};  // add [rdi], rax
inline const Bytes kTest = {0x48, 0x85, 0xc0};         // test rax, rax
inline const Bytes kBranch = {0x75, 0x01};             // jnz over one byte
inline const Bytes kJump = {0xeb, 0x00};
inline const Bytes kReturn = {0xc3};
}  // namespace x86

}  // namespace microflow
