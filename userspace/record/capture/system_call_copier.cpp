#include "record/capture/system_call_copier.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "runner/system_call_table.h"

namespace microflow {
namespace {

// The target's memory, as the table of system calls reads it. Each page is read once.
class StoppedMemory {
 public:
  explicit StoppedMemory(LiveMemory& memory) : memory_(memory) {}

  // It stops at a page that cannot be read.
  void append(Bytes& to, Address address, uint64_t size) {
    std::vector<Address> missing;
    const AddressRange range{address, address + size};
    for (Address page = address.page(); page < range.end; page = page + kPageSize) {
      if (!pages_.contains(page)) missing.push_back(page);
    }
    for (const Page& page : memory_.pages_at(missing)) pages_[page.address] = page;
    for (Address page = address.page(); page < range.end && pages_.contains(page);
         page = page + kPageSize) {
      const AddressRange part = range.intersect(page_range(page));
      const ByteView bytes =
          ByteView(*pages_[page].bytes).subspan(part.start.page_offset(), part.size());
      to.insert(to.end(), bytes.begin(), bytes.end());
    }
  }

  uint64_t number_at(uint64_t address, uint64_t size) {
    Bytes bytes;
    append(bytes, Address(address), size);
    bytes.resize(sizeof(uint64_t));
    return load<uint64_t>(bytes).value();
  }

  uint64_t string_size(uint64_t address) {
    Bytes bytes;
    append(bytes, Address(address), kPageSize);
    return std::min<uint64_t>(std::ranges::find(bytes, 0) - bytes.begin() + 1, kPageSize);
  }

  int64_t message_length(uint64_t address) {
    return static_cast<int64_t>(number_at(address, sizeof(uint32_t)));
  }

  const std::map<Address, Page>& pages() const { return pages_; }

 private:
  LiveMemory& memory_;
  std::map<Address, Page> pages_;
};

// The addresses that have other contents after the call, though it wrote nothing to them.
AddressRange replaced_by(const SystemCall& call) {
  const auto range = [](uint64_t start, uint64_t size) {
    return AddressRange{Address(start), Address(start + size)};
  };
  const auto& arguments = call.arguments;
  if (call.result < 0) return {};
  if (call.number == SYS_mmap) return range(call.result, arguments[1]);
  if (call.number == SYS_madvise && arguments[2] == MADV_DONTNEED)
    return range(arguments[0], arguments[1]);
  if (call.number != SYS_mremap) return {};
  const uint64_t kept =
      static_cast<uint64_t>(call.result) == arguments[0] ? std::min(arguments[1], arguments[2]) : 0;
  return range(call.result + kept, arguments[2] - kept);
}

}  // namespace

CopiedData copy_system_call_data(SystemCall& call, LiveMemory& memory,
                                 const std::set<Address>& fetched, uint64_t room) {
  // Reading the map lengthens the pause, and an old one is right for plain memory over plain
  // memory.
  const AddressRange replaced = replaced_by(call);
  const auto had_a_file = [&](const MapEntry& old) {
    return old.is_file() && old.range.overlaps(replaced);
  };
  const bool changes_files =
      call.number == SYS_mmap &&
      ((call.arguments[3] & MAP_ANONYMOUS) == 0 || std::ranges::any_of(memory.map(), had_a_file));
  if (changes_files || call.number == SYS_mprotect) memory.read_map();
  if (call.number == SYS_mmap || call.number == SYS_mremap || call.number == SYS_brk)
    memory.allow_new_mappings();

  StoppedMemory stopped(memory);
  bool fits = true;
  const auto copy = [&](TapeBytes& to, uint64_t address, uint64_t size) {
    fits = fits && size <= room;
    if (!fits) return;
    room -= size;
    if (to.bytes.empty()) to.address = Address(address);
    stopped.append(to.bytes, Address(address), size);
  };
  runner::for_each_region(call.number, call.arguments, call.result, stopped, [&](const auto& use) {
    TapeBytes& region = call.regions.emplace_back();
    use.for_each_piece([&](uint64_t address, uint64_t size) { copy(region, address, size); });
  });
  for (auto page = fetched.lower_bound(replaced.start);
       page != fetched.end() && *page < replaced.end; ++page)
    copy(call.updates.emplace_back(), page->value(), kPageSize);
  CopiedData copied{fits, replaced};
  for (const auto& [address, page] : stopped.pages()) {
    if (!fetched.contains(address)) copied.new_pages.push_back(page);
  }
  return copied;
}

void add_differences(SystemCall& call, const Page& page, ByteView before) {
  if ((page.protection & PROT_WRITE) == 0 ||
      std::memcmp(page.bytes->data(), before.data(), kPageSize) == 0)
    return;
  for (uint64_t offset = 0; offset < kPageSize && call.updates.size() < UINT16_MAX;
       offset += kWord) {
    if (load<uint64_t>(*page.bytes, offset) == load<uint64_t>(before, offset)) continue;
    const Address address = page.address + offset;
    if (call.updates.empty() ||
        call.updates.back().address + call.updates.back().bytes.size() != address)
      call.updates.push_back({address});
    const uint8_t* word = &page.bytes->at(offset);
    call.updates.back().bytes.insert(call.updates.back().bytes.end(), word, word + kWord);
  }
}

}  // namespace microflow
