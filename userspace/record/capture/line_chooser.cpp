#include "record/capture/line_chooser.h"

#include <sys/mman.h>

namespace microflow {
namespace {

constexpr size_t kFewPages = 256;
constexpr size_t kMostPagesRemembered = 1 << 18;
// Storing a few lines this often takes as much room as storing the whole page once.
constexpr int kTouchesOfCommonPage = 16;

}  // namespace

Page LineChooser::keep(const NeededPage& page, const Call& call, AddressRange own_stack,
                       const LiveMemory& memory) {
  const Address address = page.fetched.address;
  const MapEntry* mapping = find_entry(memory.map(), address);
  const bool is_data_structure = mapping != nullptr && (!mapping->is_file() || mapping->shared) &&
                                 (page.fetched.protection & PROT_EXEC) == 0;
  if (touches_.size() == kMostPagesRemembered)
    std::erase_if(touches_, [](const auto& each) { return each.second < kTouchesOfCommonPage; });
  int& touches = touches_[address.value()];
  touches = touches_.size() <= kFewPages ? kTouchesOfCommonPage
                                         : std::min(touches + 1, kTouchesOfCommonPage);
  const bool is_stack = touches_.size() > kFewPages && own_stack.overlaps(page_range(address));
  if (!is_stack && (!is_data_structure || page.is_written || touches == kTouchesOfCommonPage))
    return page.fetched;
  LineMask kept = page.touched;
  for (const Buffer& buffer : call.buffers) {
    if (const AddressRange part = buffer.range().intersect(page_range(address)); !part.empty())
      kept |= lines_of(part);
  }
  Page result = page.fetched;
  result.absent = ~kept;
  return result;
}

}  // namespace microflow
