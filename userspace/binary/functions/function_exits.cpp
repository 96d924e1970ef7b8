#include "binary/function_exits.h"

#include <algorithm>
#include <deque>

#include "base/error.h"

namespace microflow {
namespace {

// Each followed callee slows its other callers too, so a wide web of tail calls is cut short.
constexpr size_t kMaxRanges = 24;

using Instructions = std::vector<Instruction>;

std::optional<size_t> index_of(const Instructions& code, uint64_t address) {
  const auto found = std::ranges::lower_bound(code, address, {}, &Instruction::address);
  if (found == code.end() || found->address != address) return std::nullopt;
  return found - code.begin();
}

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

// Drops what nothing reaches, which may be data. Jump tables and exception handlers hide their
// targets, so code that may have either is kept whole.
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

class ExitSearch {
 public:
  ExitSearch(const Object& object, uint64_t entry) : object_(object), entry_(entry) {}

  FunctionExits run() {
    if (!visit(entry_)) {
      fail("its code at {:#x} has no known size or does not decode cleanly", entry_);
    }
    add_named_cold_parts();
    while (!pending_.empty()) {
      const uint64_t address = pending_.front();
      pending_.pop_front();
      if (!seen_.contains(address) && !visit(address)) exits_.leaves_unseen = true;
    }
    return std::move(exits_);
  }

 private:
  // A jump table can lead into a cold part that no direct jump reaches.
  void add_named_cold_parts() {
    const auto& symbols = object_.symbols();
    const auto first = std::ranges::lower_bound(symbols, entry_, {}, &FunctionSymbol::address);
    if (!exits_.has_indirect_jump) return;
    for (auto own = first; own != symbols.end() && own->address == entry_; ++own) {
      const std::string prefix = own->name + ".cold";
      for (const FunctionSymbol& symbol : symbols) {
        if (symbol.name.starts_with(prefix)) pending_.push_back(symbol.address);
      }
    }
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
    // A final call never returns; anything else runs on into the next function.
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
        // With the frame still up, it can only be a switch.
        if (object_.unwind_table().frame_is_empty(instruction.address).value_or(true)) {
          exits_.leaves_unseen = true;
        }
        break;
      case Flow::kCall:
        // A retpoline: an indirect jump spelled as a call into itself and a return.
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
  std::set<uint64_t> seen_;
  std::set<uint64_t> ranges_;
};

}  // namespace

bool is_linkage_stub(const Object& object, uint64_t address) {
  return std::ranges::any_of(object.file().sections(), [&](const Section& section) {
    return (section.name.starts_with(".plt") || section.name == ".iplt") &&
           address - section.address < section.bytes.size();
  });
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
