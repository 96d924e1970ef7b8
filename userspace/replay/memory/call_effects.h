// Everything that a call does which outlasts it: its results, the bytes that it writes outside its
// own stack, and the blocks that it allocates and frees.
#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "replay/memory/patched_memory.h"
#include "sandbox/verification.h"

namespace microflow {

struct CallEffects {
  // One page that the call touched. The allocator's own accesses do not count, and neither do
  // writes to a block that was then freed.
  struct PageUse {
    std::shared_ptr<const PageBytes> before;
    PageBytes after{};
    std::bitset<kPageSize> read;
    std::bitset<kPageSize> written;
    std::bitset<kPageSize> input;          // read before they were written
    std::bitset<kPageSize> read_by_build;  // and not just by a library
    PageBytes skipped_bits{};              // not to be compared, since the build has no such member
    std::bitset<kPageSize> undefined;      // uninitialised, or copied from bytes that were
  };

  struct Store {
    AddressRange range;
    Address instruction;    // for a store in a library, the build's call into that library
    MemoryOperand operand;  // empty for a store in a library
  };

  runner::CallOutput output{};
  std::map<Address, PageUse> pages;
  std::vector<Store> stores;              // in order
  std::vector<NewBlock> new_blocks;       // in the order of their allocation
  std::set<Address> freed;                // the blocks that existed before the call
  std::map<uint64_t, uint64_t> code_run;  // the start and the end of each block
  std::map<Address, AddressRange> reach;  // as PointerReach gives it, if it was asked for
  AddressRange own_stack;
  bool has_failed = false;
  // If false, the call was too long to trace. Then every byte that changed counts as written.
  bool is_whole = true;

  bool has_written(Address byte) const;
  bool is_undefined(Address byte) const;
  bool has_read(Address byte) const;
  uint8_t skipped_bits_of(Address byte) const;
  std::optional<uint8_t> byte_at(Address address) const;
  std::optional<uint64_t> word_at(Address address) const;
  std::optional<uint64_t> word_at_entry(Address address) const;
  // The new block that holds the address, or ends just before it. Null if there is none.
  const NewBlock* block_holding(Address address) const;
  // The last store that wrote that byte; null if the trace has none.
  const Store* store_to(Address byte) const;
};

// Runs and traces a call that has been checked. If it fails, the effects are those until then.
CallEffects observe_effects(Sandbox& sandbox, PatchedMemory& memory, const Function& function,
                            const Subject& subject, bool finds_reach);

}  // namespace microflow
