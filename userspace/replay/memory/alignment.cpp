#include "replay/alignment.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/argument_places.h"
#include "base/error.h"
#include "binary/relocator.h"

namespace microflow {
namespace {

constexpr uint64_t kSlotSize = 1 << 20;
// Where no process has anything.
constexpr Address kStackTop(runner::kBase - (4 << 20));
// Without types, this much may be arguments.
constexpr uint64_t kGuessedArguments = 512;

// Near the function, and clear of everything that calls touch.
Address free_place(const RecordedMemory& memory, Address near, size_t slot) {
  const uint64_t first = near.value() / kSlotSize;
  for (uint64_t distance = 1; distance < 1024; ++distance) {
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
  return std::clamp(end, kGuessedArguments, kSlotSize);
}

}  // namespace

uint64_t load_bias(const Function& function, const Call& call) {
  // A held call may begin an instruction late.
  return (call.entry - function.address).page().value();
}

MovedFunction::MovedFunction(const Object& object, const Function& function, const Call& any_call,
                             RecordedMemory& memory, size_t slot, uint64_t offset) {
  const auto range = object.range_holding(function.address);
  const ByteView rest = range ? object.file().code_from(range->start) : ByteView();
  if (!range || rest.size() < range->end - range->start) fail("its size is not known");
  const uint64_t bias = load_bias(function, any_call);
  from_ = {Address(range->start + bias), Address(range->end + bias)};
  if (from_.size() + 3 * kPageSize > kSlotSize) fail("it is too long");
  const Address place = free_place(memory, from_.start, slot);
  to_ = place + from_.start.page_offset() / kLineSize * kLineSize + offset;
  Bytes code(to_ - place, 0xcc);
  const Bytes moved = move_function(rest.first(from_.size()), from_.start.value(), to_.value());
  code.insert(code.end(), moved.begin(), moved.end());
  code.resize((code.size() / kPageSize + 1) * kPageSize, 0xcc);
  memory.add_code(place, std::move(code));
}

std::vector<Address> MovedFunction::pages() const {
  std::vector<Address> pages;
  for (Address page = to_.page(); page < to_ + from_.size(); page = page + kPageSize)
    pages.push_back(page);
  return pages;
}

void MovedFunction::redirect(Subject& subject) const {
  subject.checked.input.entry += to_ - from_.start;
  Footprint& footprint = subject.footprint;
  // Its old lines stay, since its neighbours may share them.
  std::set<Address> added;
  for (const Line& line : std::vector(footprint.lines)) {
    const AddressRange part = from_.intersect({line.address, line.address + kLineSize});
    if (!line.is_code || part.empty()) continue;
    for (const Address old : {part.start, part.end - 1}) {
      const Address moved((to_ + (old - from_.start)).value() / kLineSize * kLineSize);
      if (added.insert(moved).second)
        footprint.lines.push_back({moved, true, line.source, line.popularity});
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
