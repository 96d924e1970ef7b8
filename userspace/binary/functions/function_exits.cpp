#include "binary/functions/function_exits.h"

#include <elf.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "binary/x86/memory_operands.h"

namespace microflow {
namespace {

// A probe in a tail-called function also slows that function's other callers, so the search follows
// only this many functions and cold parts.
constexpr size_t kMaxRanges = 24;

using Instructions = std::vector<Instruction>;

std::optional<size_t> index_of(const Instructions& code, uint64_t address) {
  const auto found = std::ranges::lower_bound(code, address, {}, &Instruction::address);
  if (found == code.end() || found->address != address) return std::nullopt;
  return found - code.begin();
}

// Drops unreachable instructions, which may really be data. The targets of jump tables and
// exception handlers are unknown, so code with an indirect jump or a call is kept whole.
Instructions reachable(const Instructions& code, size_t first) {
  std::vector<bool> seen(code.size());
  std::vector<size_t> pending = {first};
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (index >= code.size() || seen[index]) continue;
    seen[index] = true;
    const Instruction& instruction = code[index];
    if (instruction.is_call() || instruction.flow == Flow::kIndirectJump) return code;
    if (instruction.falls_through()) pending.push_back(index + 1);
    if (instruction.has_target()) {
      pending.push_back(index_of(code, instruction.target).value_or(code.size()));
    }
  }
  Instructions kept;
  for (size_t index = 0; index < code.size(); ++index) {
    if (seen[index]) kept.push_back(code[index]);
  }
  return kept;
}

std::optional<Elf64_Sym> symbol_behind(const ElfFile& file, uint64_t stub) {
  const auto first = decode(file.code_from(stub), stub);
  // The entry may begin with endbr64.
  const uint64_t jump = first && first->flow == Flow::kNext ? first->next() : stub;
  const std::vector<MemoryOperand> slots = memory_operands(file.code_from(jump), jump);
  const Section* relocations = file.find_section(".rela.plt");
  const Section* symbols = file.find_section(".dynsym");
  if (slots.empty() || relocations == nullptr || symbols == nullptr) return std::nullopt;
  for (size_t offset = 0; const auto relocation = load<Elf64_Rela>(relocations->bytes, offset);
       offset += sizeof *relocation) {
    if (relocation->r_offset != static_cast<uint64_t>(slots.front().displacement)) continue;
    return load<Elf64_Sym>(symbols->bytes, ELF64_R_SYM(relocation->r_info) * sizeof(Elf64_Sym));
  }
  return std::nullopt;
}

// Returns the function that a PLT entry leads to, if this object defines it. At run time another
// object may interpose it.
std::optional<uint64_t> own_function_behind(const ElfFile& file, uint64_t stub) {
  const auto symbol = symbol_behind(file, stub);
  if (symbol && symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
    return symbol->st_value;
  return std::nullopt;
}

class ExitSearch {
 public:
  ExitSearch(const Object& object, uint64_t entry) : object_(object), entry_(entry) {}

  FunctionExits run() {
    if (!visit(entry_)) {
      fail("its code at {:#x} has no known size or does not decode cleanly", entry_);
    }
    add_named_cold_parts();
    visit_pending();
    FunctionExits certain = exits_;
    while (!behind_stubs_.empty()) {
      pending_ = std::exchange(behind_stubs_, {});
      visit_pending();
    }
    certain.likely_returns.assign(exits_.returns.begin() + std::ssize(certain.returns),
                                  exits_.returns.end());
    return certain;
  }

 private:
  void visit_pending() {
    while (!pending_.empty()) {
      const uint64_t address = pending_.front();
      pending_.pop_front();
      if (seen_.contains(address) || visit(address)) continue;
      exits_.leaves_unseen = true;
      if (!is_linkage_stub(object_, address)) continue;
      if (const auto own = own_function_behind(object_.file(), address))
        behind_stubs_.push_back(*own);
    }
  }

  // A jump table can lead into a cold part that no direct jump reaches.
  void add_named_cold_parts() {
    if (!exits_.has_indirect_jump) return;
    for (const FunctionSymbol& own : object_.symbols_at(entry_))
      std::ranges::copy(object_.cold_parts_of(own.name), std::back_inserter(pending_));
  }

  bool visit(uint64_t address) {
    const auto range = object_.range_holding(address);
    if (!range || is_linkage_stub(object_, address)) return false;
    ranges_.insert(range->start);
    if (ranges_.size() > kMaxRanges) return false;
    const auto code = decode_trusted(object_, *range);
    const auto first = code ? index_of(*code, address) : std::nullopt;
    if (!first) return false;

    const Instructions live = reachable(*code, *first);
    for (const Instruction& instruction : live) {
      if (seen_.insert(instruction.address).second) note(instruction, *range);
    }
    const auto last = std::find_if(live.rbegin(), live.rend(),
                                   [](const Instruction& each) { return !each.is_padding; });
    // A call at the very end is assumed not to return. Any other last instruction that falls
    // through continues into the next function.
    if (last != live.rend() && last->falls_through() && !last->is_call()) {
      pending_.push_back(range->end);
    }
    return true;
  }

  void note(const Instruction& instruction, CodeRange range) {
    switch (instruction.flow) {
      case Flow::kReturn:
        if (instruction.probe_kind == ProbeKind::kUnprobeable) {
          exits_.leaves_unseen = true;
        } else {
          exits_.returns.push_back(instruction);
        }
        break;
      case Flow::kJump:
      case Flow::kConditionalJump:
        exits_.branch_targets.insert(instruction.target);
        if (instruction.target == entry_) exits_.jumps_to_entry.push_back(instruction);
        if (!range.contains(instruction.target)) pending_.push_back(instruction.target);
        break;
      case Flow::kIndirectJump:
        exits_.has_indirect_jump = true;
        // While the stack frame is still allocated, an indirect jump can only be a switch.
        // Otherwise it may be a tail call.
        if (object_.unwind_table().frame_is_empty(instruction.address).value_or(true)) {
          exits_.leaves_unseen = true;
        }
        break;
      case Flow::kCall:
        // A call into the middle of the same function is a retpoline, which hides an indirect jump.
        if (instruction.target != range.start && range.contains(instruction.target)) {
          exits_.leaves_unseen = true;
        }
        break;
      default: break;
    }
  }

  const Object& object_;
  uint64_t entry_;
  FunctionExits exits_;
  std::deque<uint64_t> pending_;
  std::deque<uint64_t> behind_stubs_;
  std::set<uint64_t> seen_;
  std::set<uint64_t> ranges_;
};

}  // namespace

std::optional<Instructions> decode_trusted(const Object& object, CodeRange range) {
  auto code = object.decode_range(range);
  if (!code) return std::nullopt;
  for (const Instruction& instruction : *code) {
    if (!instruction.has_target() || !range.contains(instruction.target)) continue;
    if (index_of(*code, instruction.target)) continue;
    // Older glibc jumps over a lock prefix when the process has one thread.
    const auto whole = index_of(*code, instruction.target - 1);
    if (!whole || object.file().code_from(instruction.target - 1).front() != 0xf0)
      return std::nullopt;
  }
  return code;
}

bool is_linkage_stub(const Object& object, uint64_t address) {
  return std::ranges::any_of(object.file().sections(), [&](const Section& section) {
    return (section.name.starts_with(".plt") || section.name == ".iplt") &&
           address - section.address < section.bytes.size();
  });
}

bool is_known_not_to_return(const Object& object, uint64_t function) {
  static const std::set<std::string_view> kNames = {
      "abort",          "exit",           "_exit",
      "pthread_exit",   "longjmp",        "siglongjmp",
      "__longjmp_chk",  "__assert_fail",  "__stack_chk_fail",
      "__cxa_throw",    "__cxa_rethrow",  "__cxa_throw_bad_array_new_length",
      "_Unwind_Resume", "_ZSt9terminatev"};
  if (!is_linkage_stub(object, function)) {
    const auto range = object.range_holding(function);
    const auto code = range ? object.decode_range(*range) : std::nullopt;
    return code && code->back().is_call() && std::ranges::none_of(*code, [&](const auto& each) {
             return each.flow == Flow::kReturn || each.flow == Flow::kIndirectJump ||
                    (each.has_target() && !each.is_call() && !range->contains(each.target));
           });
  }
  const auto symbol = symbol_behind(object.file(), function);
  const Section* names = object.file().find_section(".dynstr");
  if (!symbol || names == nullptr || symbol->st_name >= names->bytes.size()) return false;
  const std::string_view rest = as_text(names->bytes).substr(symbol->st_name);
  const std::string_view name = rest.substr(0, rest.find('\0'));
  return kNames.contains(name) ||
         (name.starts_with("_ZSt") && name.find("__throw_") != std::string_view::npos);
}

FunctionExits find_exits(const Object& object, uint64_t entry) {
  return ExitSearch(object, entry).run();
}

std::optional<Instruction> instruction_after_call(const Object& object, uint64_t address) {
  const auto range = object.range_holding(address);
  const auto code = range ? decode_trusted(object, *range) : std::nullopt;
  const auto index = code ? index_of(*code, address) : std::nullopt;
  if (!index || *index == 0 || !(*code)[*index - 1].is_call()) return std::nullopt;
  return (*code)[*index];
}

}  // namespace microflow
