// Finds which pointer each of a call's accesses went through.
//
// A pointer's type does not say whether it leads to one object or to an array, but the accesses
// that are computed from it do. Each register and each stored word remembers the few pointers that
// it was computed from, and an access belongs to the nearest of those below it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "sandbox/trace/trace.h"

namespace microflow {

// Stands for an argument register wherever the address of a pointer is needed.
constexpr Address slot_of(Register reg) { return Address(kWord * reg); }

class PointerReach {
 public:
  // Gives a word of memory as it was at the call's entry.
  using WordReader = std::function<std::optional<uint64_t>(Address)>;

  PointerReach(const std::array<uint64_t, kRegisterCount>& registers, AddressRange own_stack,
               WordReader word_at_entry);

  // An allocator's own accesses are left out, and it passes no pointer on.
  void apply(const TraceStep& step, bool is_in_allocator);
  // For the address of each pointer that was followed, the range that covers its accesses.
  std::map<Address, AddressRange> take() { return std::move(reach_); }

 private:
  struct Origin {
    Address slot;
    Address value;
  };

  // The latest first. Unused ones have the value 0.
  struct Origins {
    std::array<Origin, 4> list{};

    void add(Origin origin);
    void add(const Origins& others);
  };

  Origins loaded_from(AddressRange range) const;
  void note_access(const MemoryOperand& operand, AddressRange range);

  AddressRange own_stack_;
  WordReader word_at_entry_;
  std::array<Origins, kRegisterCount + 32> registers_{};  // then the vector registers
  std::unordered_map<uint64_t, Origins> stored_;          // by address / 8
  std::map<Address, AddressRange> reach_;
};

}  // namespace microflow
