#include "replay/memory/alignment.h"

#include <sys/mman.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "binary/x86/instruction.h"
#include "binary/x86/relocator.h"
#include "model/argument_places.h"

namespace microflow {
namespace {

constexpr uint64_t kSlotSize = 4 << 20;
// An address that no process uses.
constexpr Address kStackTop(runner::kBase - (4 << 20));
// Without types, assume that this many bytes of the stack may be arguments.
constexpr uint64_t kGuessedArguments = 512;

// Finds an address near the function, and clear of everything that calls touch.
Address free_place(const RecordedMemory& memory, Address near, size_t slot) {
  const uint64_t first = near.value() / kSlotSize;
  for (uint64_t distance = 1; distance < 256; ++distance) {
    for (const uint64_t number : {first - distance, first + distance}) {
      const AddressRange range{Address(number * kSlotSize), Address((number + 1) * kSlotSize)};
      const auto is_taken = [&](const Mapping& mapping) { return mapping.range.overlaps(range); };
      if (number - 1 < runner::kUserSpaceEnd / kSlotSize && RunnerProcess::can_map(range) &&
          std::ranges::none_of(memory.mappings(), is_taken) && slot-- == 0) {
        return range.start;
      }
    }
  }
  fail("there is no free address within its reach");
}

uint64_t stack_arguments_size(const Function& function) {
  const uint64_t end = function.signature ? stack_arguments_end(*function.signature) : 0;
  return std::clamp<uint64_t>(end, kGuessedArguments, 1 << 20);
}

ByteView code_of(const Object& object, CodeRange range) {
  const ByteView rest = object.file().code_from(range.start);
  if (rest.size() < range.end - range.start) fail("its size is not known");
  return rest.first(range.end - range.start);
}

bool can_be_moved(const Object& object, CodeRange range) {
  try {
    move_function(code_of(object, range), range.start, range.start);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// What cannot be moved stays where it is, and so does whatever is reached only through it.
std::vector<CodeRange> movable_callees(const Object& object, CodeRange function, uint64_t bias,
                                       const std::vector<Subject*>& subjects) {
  std::set<uint64_t> lines_run;
  for (const Subject* subject : subjects) {
    for (const Line& line : subject->footprint.lines) {
      if (line.is_code) lines_run.insert((line.address.value() - bias) / kLineSize);
    }
  }
  std::vector<CodeRange> found = {function};
  std::set<uint64_t> seen = {function.start};
  for (size_t index = 0; index < found.size(); ++index) {
    const CodeRange caller = found[index];
    for (uint64_t address = caller.start; address < caller.end;) {
      const auto instruction = decode(object.file().code_from(address), address);
      if (!instruction) break;
      address = instruction->next();
      if (!instruction->has_target() || !lines_run.contains(instruction->address / kLineSize) ||
          !lines_run.contains(instruction->target / kLineSize))
        continue;
      const auto callee = object.range_holding(instruction->target);
      if (callee && seen.insert(callee->start).second && can_be_moved(object, *callee))
        found.push_back(*callee);
    }
  }
  found.erase(found.begin());
  return found;
}

}  // namespace

uint64_t load_bias(const Function& function, const Call& call) {
  // Round down to a page, because a held call may begin one instruction late.
  return (call.entry - function.address).page().value();
}

MovedCode::MovedCode(const Object& object, const Function& function,
                     const std::vector<Subject*>& subjects, RecordedMemory& memory, size_t slot,
                     const CodeLayout& layout) {
  constexpr uint64_t kFunctionAlignment = 16;
  const auto range = object.range_holding(function.address);
  if (!range) fail("its size is not known");
  const uint64_t bias = load_bias(function, subjects.front()->call);
  const auto loaded = [&](CodeRange each) {
    return AddressRange{Address(each.start + bias), Address(each.end + bias)};
  };
  const Address start = loaded(*range).start;
  const Address place = free_place(memory, start, slot);
  const uint64_t in_line = start.value() % kLineSize;
  moves_ = {
      {loaded(*range), place + start.page_offset() - in_line + layout.offset.value_or(in_line)}};

  std::vector<CodeRange> callees;
  if (layout.shuffle != 0) callees = movable_callees(object, *range, bias, subjects);
  std::mt19937_64 random(layout.shuffle);
  std::ranges::shuffle(callees, random);
  const auto end = [&] { return moves_.back().to + moves_.back().from.size(); };
  for (const CodeRange callee : callees) {
    // As with a linker, a function keeps the alignment that its compiler has relied on.
    const Address after_gap = end() + random() % kPageSize;
    moves_.push_back(
        {loaded(callee), after_gap + (callee.start - after_gap.value()) % kFunctionAlignment});
  }
  if (end() + kPageSize > place + kSlotSize) fail("it is too long");

  Bytes code((end().page() + kPageSize) - place, 0xcc);
  for (const auto& [from, to] : moves_) {
    const Bytes moved = move_function(
        code_of(object, {from.start.value() - bias, from.end.value() - bias}), from.start.value(),
        to.value(), [this](uint64_t old) { return new_address(Address(old)).value(); });
    std::ranges::copy(moved, &code.at(to - place));
  }
  memory.add_code(place, std::move(code));
}

Address MovedCode::new_address(Address old) const {
  const auto move =
      std::ranges::find_if(moves_, [&](const Move& each) { return each.from.contains(old); });
  return move == moves_.end() ? old : move->to + (old - move->from.start);
}

std::vector<Address> MovedCode::pages() const {
  std::vector<Address> pages;
  const Address end = moves_.back().to + moves_.back().from.size();
  for (Address page = moves_.front().to.page(); page < end; page = page + kPageSize)
    pages.push_back(page);
  return pages;
}

void MovedCode::redirect(Subject& subject) const {
  subject.checked.input.entry = new_address(Address(subject.checked.input.entry)).value();
  Footprint& footprint = subject.footprint;
  // The old lines stay in the footprint, since code that has not moved may share them.
  std::set<Address> added;
  std::set<Address> added_pages;
  for (const Line& line : std::vector(footprint.lines)) {
    if (!line.is_code) continue;
    for (const auto& [from, to] : moves_) {
      const AddressRange part = from.intersect({line.address, line.address + kLineSize});
      if (part.empty()) continue;
      for (const Address old : {part.start, part.end - 1}) {
        const Address moved((to + (old - from.start)).value() / kLineSize * kLineSize);
        if (added.insert(moved).second)
          footprint.lines.push_back({moved, true, line.source, line.popularity});
        if (added_pages.insert(moved.page()).second) footprint.tlb_lines.push_back(moved);
      }
    }
  }
}

void move_stack(Subject& subject, const Function& function, uint64_t offset) {
  CheckedCall& checked = subject.checked;
  const Address old_top(checked.input.registers[kRsp]);
  const Address top = kStackTop + old_top.page_offset() - offset;
  const Address bottom = top - (old_top - subject.footprint.frame.start);
  const uint64_t arguments = stack_arguments_size(function);
  const std::vector<NeededPage> old_pages = checked.pages;
  // An aligned frame can grow a little.
  for (Address page = (bottom - kPageSize).page(); page < top + arguments;
       page = page + kPageSize) {
    const auto bytes = std::make_shared<PageBytes>();
    for (const NeededPage& old : old_pages) {
      const AddressRange source =
          page_range(old.fetched.address).intersect({old_top + kWord, old_top + arguments});
      const AddressRange target = page_range(page).intersect(
          {top + (source.start - old_top), top + (source.end - old_top)});
      if (source.empty() || target.empty()) continue;
      std::memcpy(&bytes->at(target.start.page_offset()),
                  &old.at_entry->at((old_top + (target.start - top)).page_offset()), target.size());
    }
    // A function may change its own arguments.
    const bool has_arguments = page_range(page).overlaps({top + kWord, top + arguments});
    checked.pages.push_back(
        {{page, PROT_READ | PROT_WRITE, bytes}, bytes, has_arguments ? ~LineMask{0} : 0});
  }
  checked.input.registers[kRsp] = top.value();
  subject.footprint.frame = {bottom, top + kWord};
}

}  // namespace microflow
