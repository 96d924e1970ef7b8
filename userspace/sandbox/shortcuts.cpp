#include "sandbox/shortcuts.h"

#include <sys/mman.h>

#include <algorithm>
#include <unordered_set>

#include "binary/x86/assembler.h"
#include "binary/x86/relocator.h"

namespace microflow {
namespace {

// Half of what a jump reaches.
constexpr uint64_t kStubReach = 1 << 30;

bool can_move_to_stub(const Instruction& instruction, ByteView code) {
  if (instruction.flow == Flow::kConditionalJump) return instruction.condition.has_value();
  if (instruction.flow == Flow::kReturn) return true;
  return instruction.flow == Flow::kNext && !instruction.is_system_call &&
         instruction.machine_read == MachineRead::kNone &&
         !make_portable(code, instruction.address).base;
}

// Whole instructions from the site on, which are long enough for a jump. What follows a `ret` is
// padding or another function, and is overwritten without being moved.
Bytes bytes_to_replace(ByteView code, const Instruction& first) {
  if (first.machine_read > MachineRead::kRdtscp) return {};
  const Address site(first.address);
  size_t size = first.length;
  while (size < Assembler::kJumpSize) {
    const auto next = decode(code.subspan(size), (site + size).value());
    if (!next || !can_move_to_stub(*next, code.subspan(size))) return {};
    size += next->length;
    if (next->flow == Flow::kReturn) size = std::max(size, Assembler::kJumpSize);
  }
  return size <= code.size() ? Bytes(code.begin(), code.begin() + static_cast<ptrdiff_t>(size))
                             : Bytes();
}

// Changes no flags and no other registers than the instruction itself does.
Assembler read_counter(Address stub, ByteView instruction, MachineRead kind) {
  constexpr uint64_t kCounter = runner::kSharedAddress + offsetof(runner::Shared, counter);
  const Bytes load_eax = {0xa1};
  const Bytes load_rax = {0x48, 0xa1};
  const Bytes store_rax = {0x48, 0xa3};
  Assembler code(stub);
  const auto move = [&](const Bytes& opcode, uint64_t offset) -> Assembler& {
    const uint64_t address = kCounter + offset;
    return code.append(opcode).append(bytes_of(address));
  };
  code.append(instruction);
  if (kind == MachineRead::kRdtscp)
    move(load_eax, offsetof(runner::TickCounter, cpu)).emit(Mnemonic::kMov, {kRcx, kRax});
  move(load_rax, offsetof(runner::TickCounter, step)).emit(Mnemonic::kMov, {kRdx, kRax});
  move(load_rax, 0).emit(Mnemonic::kLea, {kRax, MemoryAt{.base = kRax, .index = kRdx}});
  move(store_rax, 0);
  move(load_eax, sizeof(uint32_t)).emit(Mnemonic::kMov, {kRdx, kRax});
  return move(load_eax, 0);
}

// `syscall` may overwrite rcx and r11, so the stub may too.
Bytes stub_for(Address stub, Address site, ByteView replaced, Address player) {
  const auto call_player = [&](Address resume) {
    return Assembler(stub)
        .emit(Mnemonic::kLea, {kRcx, WordAt{resume}})
        .emit(Mnemonic::kMov, {kR11, static_cast<int64_t>(player.value())})
        .emit(Mnemonic::kJmp, {kR11});
  };
  const Instruction first = decode(replaced, site.value()).value();
  Assembler code = first.is_system_call
                       ? call_player(call_player(stub).here())
                       : read_counter(stub, replaced.first(first.length), first.machine_read);
  for (size_t offset = first.length; offset < replaced.size();) {
    const Instruction moved = decode(replaced.subspan(offset), (site + offset).value()).value();
    if (moved.condition && moved.flow == Flow::kConditionalJump) {
      const Address after = code.here() + Assembler::kShortJumpSize + Assembler::kJumpSize;
      code.short_jump_if(*moved.condition ^ 1, after).jump(Address(moved.target));
    } else {
      code.append(replaced.subspan(offset, moved.length));
    }
    if (moved.flow == Flow::kReturn) break;
    offset += moved.length;
  }
  return code.jump(site + replaced.size()).code();
}

bool is_machine_read_at(const CodeImage& image, Address site) {
  if (site - image.range.start >= image.bytes.size()) return false;
  const auto instruction = decode(image.bytes.subspan(site - image.range.start), site.value());
  return instruction && instruction->machine_read != MachineRead::kNone;
}

}  // namespace

TapeSites tape_sites(const Trace& trace, Trial& trial, std::set<Address> jumped_to) {
  std::vector<const Instruction*> found;
  std::unordered_set<const Block*> seen;
  uint64_t next = 0;
  for (const Block* block : trace.blocks) {
    const uint64_t start = block->front().instruction.address;
    if (start != std::exchange(next, block->back().instruction.next())) jumped_to.emplace(start);
    if (!seen.insert(block).second) continue;
    for (const TracedInstruction& traced : *block) {
      if (traced.instruction.is_system_call ||
          traced.instruction.machine_read != MachineRead::kNone)
        found.push_back(&traced.instruction);
    }
  }
  TapeSites sites;
  for (const Instruction* instruction : found) {
    const Address site(instruction->address);
    auto& [replaced, trap] = sites[site];
    replaced = bytes_to_replace(trial.code_at(site), *instruction);
    if (!instruction->is_system_call) trap = machine_input_trap(*instruction);
    const auto target = jumped_to.upper_bound(site);
    if (target != jumped_to.end() && *target < site + replaced.size()) replaced.clear();
  }
  return sites;
}

void install_shortcuts(RunnerProcess& runner, MemorySource& memory, const TapeSites& sites,
                       const std::set<Address>& data_pages) {
  std::set<Address> taken = data_pages;
  const auto free_page_near = [&](Address site) {
    for (uint64_t distance = 1 << 20; distance < kStubReach; distance += 1 << 20) {
      for (const Address page : {site.page() - distance, site.page() + distance}) {
        if (RunnerProcess::can_map(page_range(page)) && !memory.code_at(page) &&
            taken.insert(page).second)
          return page;
      }
    }
    return Address();
  };
  AddressRange room;
  for (const auto& [site, how] : sites) {
    const auto& [replaced, trap] = how;
    const auto image = memory.code_at(site);
    // A trap would cost `rdtsc` too much, so where it can have no stub it stays as it is.
    if (image && !trap.empty() && trap.at(1) > runner::kRdtscp && is_machine_read_at(*image, site))
      write_code(runner, site, trap);
    if (replaced.empty() || !image ||
        !(image->is_vdso ||
          as_text(image->bytes).substr(site - image->range.start).starts_with(as_text(replaced))))
      continue;
    if (room.empty() || room.start - site + kStubReach > 2 * kStubReach) {
      room = page_range(free_page_near(site));
      if (room.start == Address()) return;
      runner.map(room);
    }
    write_code(runner, room.start, stub_for(room.start, site, replaced, runner.tape_player()));
    write_code(runner, site, Assembler(site).jump(room.start).code());
    room.start = room.start + 4 * kLineSize;
  }
}

}  // namespace microflow
