#include "record/patch/code_editor.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "base/clock.h"
#include "base/error.h"
#include "target/object_cache.h"

namespace microflow {
namespace {

using Jump = stub::Ledger::Jump;

// The jump's bytes while it is out. They differ from the original only before padding.
stub::JumpBytes disarmed(const Jump& jump) {
  stub::JumpBytes bytes = jump.patched;
  bytes.front() = jump.original.front();
  return bytes;
}

struct FoundLedger {
  std::vector<Jump> jumps;
  std::vector<uint64_t> landing_pages;
};

template <typename T>
std::vector<T> read_array(int fd, size_t offset, size_t count) {
  std::vector<T> items(count);
  read_at(fd, offset, {reinterpret_cast<uint8_t*>(items.data()), count * sizeof(T)});
  return items;
}

std::vector<FoundLedger> find_ledgers(const Process& process, const MemoryMap& map) {
  using stub::Ledger;
  std::vector<FoundLedger> ledgers;
  for (const MapEntry& entry : map) {
    // That is the name of all shared anonymous memory.
    if (!entry.shared || entry.path != "/dev/zero (deleted)" || entry.range.size() < sizeof(Ledger))
      continue;
    const UniqueFd file = process.open_mapped_file(entry);
    const int fd = file.get();
    if (!file || read_array<uint64_t>(fd, 0, 1).front() != Ledger::kMagic) continue;
    const auto counts = read_array<uint32_t>(fd, offsetof(Ledger, jump_count), 2);
    ledgers.push_back(
        {read_array<Jump>(fd, offsetof(Ledger, jumps), std::min<size_t>(counts[0], MF_MAX_SITES)),
         read_array<uint64_t>(fd, offsetof(Ledger, landing_pages),
                              std::min<size_t>(counts[1], Ledger::kMostPages))});
  }
  return ledgers;
}

}  // namespace

CodeEditor::CodeEditor(const Process& process)
    : memory_(::open(process.proc_path("mem").c_str(), O_RDWR | O_CLOEXEC)) {
  if (!memory_) fail_errno("cannot open the memory of process {} for writing", process.pid());
  if (::flock(memory_.get(), LOCK_EX | LOCK_NB) != 0)
    fail("another recorder is patching process {}", process.pid());
}

bool CodeEditor::write(Address address, ByteView bytes) const {
  return ::pwrite(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address.value())) ==
         std::ssize(bytes);
}

bool CodeEditor::replace(uint64_t address, const stub::JumpBytes& expected,
                         const stub::JumpBytes& wanted) const {
  constexpr uint8_t kBreakpoint = 0xcc;
  stub::JumpBytes found{};
  if (::pread(memory_.get(), found.data(), found.size(), static_cast<off_t>(address)) !=
      std::ssize(found))
    return false;
  const bool changes_opcode = expected.front() != wanted.front();
  for (size_t index = 0; index < found.size(); ++index) {
    // Breakpoints on the following instructions have landings of their own.
    const bool is_breakpoint = found.at(index) == kBreakpoint && changes_opcode && index > 0;
    if (found.at(index) != expected.at(index) && !is_breakpoint) return false;
  }
  if (changes_opcode) return write(Address(address), ByteView(wanted).first(1));
  return expected == wanted || write(Address(address + 1), ByteView(wanted).subspan(1));
}

bool CodeEditor::fill_padding(const Jump& jump) const {
  return jump.original == disarmed(jump) || replace(jump.address, jump.original, disarmed(jump));
}

void CodeEditor::arm(const Jump& jump) const {
  replace(jump.address, disarmed(jump), jump.patched);
}

bool CodeEditor::disarm(const Jump& jump) const {
  return replace(jump.address, jump.patched, disarmed(jump));
}

void CodeEditor::restore_padding(const Jump& jump) const {
  replace(jump.address, disarmed(jump), jump.original);
}

std::set<Address> landing_pages_in(const Process& process) {
  const MemoryMap map = process.memory_map();
  std::set<Address> pages;
  for (const FoundLedger& ledger : find_ledgers(process, map)) {
    for (const uint64_t page : ledger.landing_pages) {
      // A child does not have those that were mapped after it had been forked.
      const MapEntry* entry = find_entry(map, Address(page));
      if (entry != nullptr && !entry->is_file() && entry->protection == (PROT_READ | PROT_EXEC))
        pages.emplace(page);
    }
  }
  return pages;
}

size_t remove_jumps(const Process& process, const CodeEditor& editor) {
  const MemoryMap map = process.memory_map();
  std::vector<Jump> jumps;
  for (const FoundLedger& ledger : find_ledgers(process, map)) {
    std::ranges::copy_if(ledger.jumps, std::back_inserter(jumps), [&](const Jump& jump) {
      const MapEntry* entry = find_entry(map, Address(jump.address));
      return entry != nullptr && is_code_from_file(*entry);
    });
  }
  const auto removed = std::ranges::count_if(jumps, std::bind_front(&CodeEditor::disarm, &editor));
  // No CPU may still have the jump's first byte when the others change.
  if (!jumps.empty()) sleep_ns(kMillisecond);
  for (const Jump& jump : jumps) editor.restore_padding(jump);
  return removed;
}

size_t try_remove_jumps(const Process& process) {
  try {
    if (find_ledgers(process, process.memory_map()).empty()) return 0;
    return remove_jumps(process, CodeEditor(process));
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace microflow
