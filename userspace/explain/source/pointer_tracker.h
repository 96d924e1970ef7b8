// Finds the type of the data that each access of a call reads or writes.
//
// In optimised code, DWARF places few pointers in registers. So their types are carried along as
// the call is emulated: through copies, additions and spills, and from a struct to what its members
// point to. An access whose pointer has lost its type is left out.
#pragma once

#include <functional>
#include <unordered_map>

#include "explain/core/call_emulator.h"
#include "explain/source/data_types.h"
#include "explain/source/space_origins.h"

namespace microflow {

class PointerTracker {
 public:
  // Is given an access, and the types that its first byte lies in, outermost first.
  using Visitor = std::function<void(const Access&, const std::vector<Nesting>&)>;

  explicit PointerTracker(SpaceOrigins& origins) : origins_(origins) {}

  // Visits the accesses whose types are known, in order.
  void follow(const DecodedCall& call, const Visitor& visit);

 private:
  struct Pointer {
    const DataType* target = nullptr;  // null if the type is not known
    uint64_t start = 0;                // of one such object
    bool has_moved = false;            // so it may have gone on to other elements of an array
  };

  void take_declared_types(uint64_t instruction, CallEmulator& emulator);
  Pointer pointer_in(const Operand& address) const;
  Pointer global_at(Address address);
  // Leaves the types in `path_`. Returns false if the pointer does not account for the address.
  bool locate(const Pointer& pointer, Address address);
  Pointer result_of(const Operation& operation) const;
  void follow_step(StepIndex step, std::span<const Access> accesses, CallEmulator& emulator,
                   const Visitor& visit);

  SpaceOrigins& origins_;
  DataTypes types_;
  std::unordered_map<uint64_t, std::vector<std::pair<Register, const DataType*>>> declared_;
  std::array<Pointer, kRegisterCount> registers_;
  std::unordered_map<uint64_t, Pointer> stored_;  // by the address at which it is
  std::vector<Nesting> path_;
};

}  // namespace microflow
