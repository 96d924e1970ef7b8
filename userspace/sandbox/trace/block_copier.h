// Copies blocks of a call's code into the runner, with instructions in between that log the block
// and the registers that its addresses come from.
//
// The copies run natively, so any instruction works. They leave the flags, the stack and its red
// zone as the original would, return addresses included. A branch to code that has not been copied
// yet ends at a breakpoint, and the parent then copies that code and links to it.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <unordered_map>

#include "sandbox/process/runner_process.h"
#include "sandbox/trace/trace.h"

namespace microflow {

// The bytes that make the runner carry out an instruction that reads the machine; see protocol.h.
Bytes machine_input_trap(const Instruction& instruction);

class BlockCopier {
 public:
  // The word that points to the end of the log.
  static constexpr Address kLogPointer{runner::kToolsAddress};
  // With TraceDetail::kCount, the word that counts instructions.
  static constexpr Address kCounter = kLogPointer + (kPageSize - sizeof(uint64_t));
  // Above this, the tools' range is free.
  static constexpr Address kEnd = kLogPointer + (64 << 20);

  // Gives the bytes from an address on, at least one instruction's worth.
  using CodeReader = std::function<ByteView(Address)>;

  BlockCopier(RunnerProcess& runner, CodeReader read_code, TraceDetail detail);

  // For a pass through a region. Call it before anything is copied.
  void stop_at(const std::set<Address>& stops);

  // Where the copy of the code at `address` starts.
  Address copy_of(Address address);
  // Code that sets the trap flag and goes on at `address`.
  Address stepper_for(Address address);
  // For a breakpoint that has stopped a call before `next`. False if it is not one of ours.
  bool link(Address next);

  // By the number that it logs; null if there is none.
  const Block* block(uint64_t number) const {
    return number < blocks_.size() ? &blocks_[number] : nullptr;
  }

 private:
  class Emitter;

  void write(Emitter& code);
  void add_exit(Emitter& code, Address target);
  void add_branch(Emitter& code, const Instruction& instruction, ByteView bytes);

  RunnerProcess& runner_;
  CodeReader read_code_;
  TraceDetail detail_;
  Address next_free_;
  Address dispatcher_;
  Address dispatcher_miss_;
  std::set<Address> stops_;
  std::deque<Block> blocks_;
  std::unordered_map<uint64_t, Address> copies_;
  std::unordered_map<uint64_t, Address> exits_;  // by the address after the breakpoint
};

}  // namespace microflow
