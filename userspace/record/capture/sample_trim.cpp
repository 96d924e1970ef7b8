#include "record/capture/sample_trim.h"

#include <algorithm>

namespace microflow {
namespace {

AddressRange named_range(const Buffer& buffer, Address pointer, const BufferPlan& plan) {
  if (!buffer.range().contains(pointer)) return {};
  if (plan.extent == Extent::kFixed) return {pointer, pointer + plan.named_size};
  if (plan.extent != Extent::kString) return buffer.range();
  const size_t end = as_text(buffer.at_entry).find('\0', pointer - buffer.address);
  return {pointer, end == std::string::npos ? buffer.range().end : buffer.address + end + 1};
}

AddressRange touched_range(const Buffer& buffer, const std::vector<Page>& pages) {
  const auto is_touched = [&](Address address) {
    return std::ranges::binary_search(pages, address.page(), {}, &Page::address);
  };
  // A buffer is at most a page long, so only its two ends can be on different pages.
  AddressRange kept = buffer.range();
  if (!is_touched(kept.start)) kept.start = kept.start.page() + kPageSize;
  if (!is_touched(kept.end - 1)) kept.end = (kept.end - 1).page();
  return kept;
}

// From the buffer's start to the end of the last line of it that the call touched.
AddressRange up_to_last_touched_line(const Buffer& buffer,
                                     const std::map<Address, LineMask>& touched) {
  AddressRange kept{buffer.address, buffer.address};
  for (const auto& [page, lines] : touched) {
    const AddressRange part = buffer.range().intersect(page_range(page));
    if (const LineMask used = part.empty() ? 0 : lines & lines_of(part))
      kept.end = page + std::bit_width(used) * kLineSize;
  }
  return kept.intersect(buffer.range());
}

void cut(Bytes& bytes, Address address, AddressRange kept) {
  kept = kept.intersect({address, address + bytes.size()});
  const auto first =
      bytes.begin() + (kept.empty() ? 0 : static_cast<int64_t>(kept.start - address));
  bytes = Bytes(first, first + static_cast<int64_t>(kept.size()));
}

}  // namespace

void trim_buffers(Sample& sample, const FunctionPlan& plan) {
  for (Buffer& buffer : sample.call.buffers) {
    const AddressRange named = named_range(buffer, sample.buffer_requests.at(buffer.slot).pointer,
                                           plan.buffers.at(buffer.slot));
    AddressRange kept = touched_range(buffer, sample.call.pages);
    if (!sample.touched_lines.empty())
      kept = kept.intersect(up_to_last_touched_line(buffer, sample.touched_lines));
    if (kept.empty()) {
      kept = named;
    } else if (!named.empty()) {
      kept = {std::min(kept.start, named.start), std::max(kept.end, named.end)};
    }
    cut(buffer.at_entry, buffer.address, kept);
    if (buffer.at_exit) cut(*buffer.at_exit, buffer.address, kept);
    buffer.address = kept.start;
  }
  std::erase_if(sample.call.buffers, [](const Buffer& buffer) { return buffer.at_entry.empty(); });
}

}  // namespace microflow
