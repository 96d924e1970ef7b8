#include "explore/inputs/program.h"

#include <sys/mman.h>

#include <algorithm>

namespace microflow {
namespace {

bool is_made_up(Address page) {
  const uint64_t offset = page - kMadeUpBuffers;
  return kMadeUpStack.contains(page) || (offset < kMostBuffers * kBufferSlotSize &&
                                         offset % kBufferSlotSize < kBufferSlotSize / 2);
}

}  // namespace

std::optional<Page> Program::page_at(Address page) {
  static const auto kZeroes = std::make_shared<const PageBytes>();
  if (is_made_up(page)) return Page{page, PROT_READ | PROT_WRITE, kZeroes};
  if (const auto known = pages_.find(page); known != pages_.end()) return known->second;
  return pages_[page] = fetch_page(page);
}

const CodeMapping* Program::code_mapping_at(Address address) const {
  const auto found = std::ranges::find_if(
      code, [&](const CodeMapping& each) { return each.mapping.range.contains(address); });
  return found == code.end() ? nullptr : &*found;
}

bool Program::holds(Address address) const {
  return code_mapping_at(address) != nullptr || std::ranges::any_of(data, [&](const Mapping& each) {
           return each.range.contains(address);
         });
}

}  // namespace microflow
