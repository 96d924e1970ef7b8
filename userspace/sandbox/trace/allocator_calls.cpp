#include "sandbox/trace/allocator_calls.h"

#include <algorithm>
#include <array>

#include "binary/elf/elf_symbols.h"

namespace microflow {

// Which arguments mean what. They count from 1, and 0 stands for none.
struct Allocators::Interface {
  std::string_view name;  // with a `*` at the end if it is only the start of the symbol
  uint8_t size = 0;
  uint8_t count = 0;
  uint8_t freed = 0;
  uint8_t freed_size = 0;
  uint8_t result_slot = 0;
  bool zeroes = false;
};

namespace {

using Interface = Allocators::Interface;

constexpr std::array kInterfaces = {
    Interface{.name = "malloc", .size = 1},
    Interface{.name = "valloc", .size = 1},
    Interface{.name = "mallocx", .size = 1},
    Interface{.name = "calloc", .size = 2, .count = 1, .zeroes = true},
    Interface{.name = "realloc", .size = 2, .freed = 1},
    Interface{.name = "rallocx", .size = 2, .freed = 1},
    Interface{.name = "reallocarray", .size = 3, .count = 2, .freed = 1},
    Interface{.name = "aligned_alloc", .size = 2},
    Interface{.name = "memalign", .size = 2},
    Interface{.name = "posix_memalign", .size = 3, .result_slot = 1},
    Interface{.name = "free", .freed = 1},
    Interface{.name = "dallocx", .freed = 1},
    Interface{.name = "sdallocx", .freed = 1, .freed_size = 2},
    Interface{.name = "free_sized", .freed = 1, .freed_size = 2},
    Interface{.name = "mmap", .size = 2, .zeroes = true},
    Interface{.name = "munmap", .freed = 1, .freed_size = 2},
    // The operators new and delete. The placement forms, which end in Pv and S_, are not among
    // them.
    Interface{.name = "_Znwm", .size = 1},
    Interface{.name = "_Znam", .size = 1},
    Interface{.name = "_ZnwmRKSt9nothrow_t", .size = 1},
    Interface{.name = "_ZnamRKSt9nothrow_t", .size = 1},
    Interface{.name = "_ZnwmSt11align_val_t*", .size = 1},
    Interface{.name = "_ZnamSt11align_val_t*", .size = 1},
    Interface{.name = "_ZdlPv", .freed = 1},
    Interface{.name = "_ZdaPv", .freed = 1},
    Interface{.name = "_ZdlPvSt11align_val_t*", .freed = 1},
    Interface{.name = "_ZdaPvSt11align_val_t*", .freed = 1},
    Interface{.name = "_ZdlPvm*", .freed = 1, .freed_size = 2},
    Interface{.name = "_ZdaPvm*", .freed = 1, .freed_size = 2},
};

const Interface* interface_named(std::string_view symbol) {
  // jemalloc, tcmalloc and mimalloc can be built with these prefixes.
  for (const std::string_view prefix : {"je_", "_rjem_", "tc_", "mi_"}) {
    if (symbol.starts_with(prefix)) symbol.remove_prefix(prefix.size());
  }
  const auto* found = std::ranges::find_if(kInterfaces, [&](const Interface& each) {
    return each.name.ends_with('*') ? symbol.starts_with(each.name.substr(0, each.name.size() - 1))
                                    : symbol == each.name;
  });
  return found == kInterfaces.end() ? nullptr : found;
}

AllocatorCall begin_allocator_call(const Interface& interface, const RegisterValues& passed) {
  // They are logged in the order of their encoding: rdx, rsi, rdi.
  const auto argument = [&](uint8_t number, uint64_t otherwise) {
    return number == 0 ? otherwise : passed.words.at(passed.words.size() - number);
  };
  return {.first_step = passed.step + 1,
          .freed = Address(argument(interface.freed, 0)),
          .freed_size = argument(interface.freed_size, 0),
          .allocated_size = argument(interface.size, 0) * argument(interface.count, 1),
          .is_zeroed = interface.zeroes,
          .result_slot = Address(argument(interface.result_slot, 0))};
}

}  // namespace

const Interface* Allocators::interface_at(Address entry, MemorySource& memory) {
  const auto [known, is_new] = by_entry_.try_emplace(entry.value());
  const auto loaded = is_new ? memory.object_at(entry) : std::nullopt;
  if (!loaded) return known->second;
  const auto [object, is_new_object] = by_object_.try_emplace(loaded->bias);
  if (is_new_object) {
    for (const FunctionSymbol& symbol :
         loaded->object != nullptr ? loaded->object->symbols() : function_symbols({loaded->file})) {
      if (const Interface* interface = interface_named(symbol.name))
        object->second.emplace(symbol.address, interface);
    }
  }
  const auto found = object->second.find(entry.value() - loaded->bias);
  return known->second = found == object->second.end() ? nullptr : found->second;
}

std::vector<AllocatorCall> Allocators::calls_in(const Trace& trace, MemorySource& memory) {
  const auto entered_by = [&](const Block* block) {
    return interface_at(Address(block->front().instruction.address), memory);
  };
  std::vector<AllocatorCall> calls;
  if (trace.blocks.empty() || entered_by(trace.blocks.front()) != nullptr) return calls;
  const Interface* inside = nullptr;
  int depth = 0;  // of the calls that the allocator has made
  uint32_t steps = 0;
  auto values = trace.values.begin();
  for (size_t index = 0; index < trace.blocks.size(); ++index) {
    const Instruction& last = trace.blocks[index]->back().instruction;
    steps += trace.blocks[index]->size();
    while (values != trace.values.end() && values->step + 1 < steps) ++values;
    if (last.flow == Flow::kNext || values == trace.values.end() || values->step + 1 != steps)
      continue;
    if (inside == nullptr) {
      if (last.flow == Flow::kReturn || index + 1 == trace.blocks.size()) continue;
      inside = entered_by(trace.blocks[index + 1]);
      if (inside != nullptr) calls.push_back(begin_allocator_call(*inside, *values));
      depth = 0;
    } else if (last.is_call()) {
      ++depth;
    } else if (last.flow == Flow::kReturn && depth-- == 0) {
      calls.back().last_step = values->step;
      if (inside->size != 0 && inside->result_slot == 0)
        calls.back().allocated = Address(values->words[0]);
      inside = nullptr;
    }
  }
  if (inside != nullptr) calls.pop_back();
  return calls;
}

}  // namespace microflow
