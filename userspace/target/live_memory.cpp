#include "collect/live_memory.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"
#include "collect/object_cache.h"
#include "replay/vdso.h"

namespace microflow {

LiveMemory::LiveMemory(std::shared_ptr<const Process> process)
    : process_(std::move(process)), image_(*process_) {}

void LiveMemory::read_map() {
  map_ = process_->memory_map();
  map_read_ns_ = monotonic_ns();
  std::erase_if(known_, [&](const auto& each) {
    const MapEntry* now = find_entry(map_, each.first);
    if (now != nullptr && *now == each.second.entry) return false;
    code_replaced_ |= each.second.code != nullptr;
    // Code stays, because a call in progress may still be reading it.
    return each.second.code == nullptr;
  });
}

bool LiveMemory::begin_call() {
  call_began_ns_ = monotonic_ns();
  if (call_began_ns_ - map_read_ns_ > kSecond) read_map();
  return !code_replaced_ && image_.is_current();
}

bool LiveMemory::is_constant(Address address) {
  if (monotonic_ns() - map_read_ns_ > kSecond) read_map();
  const MapEntry* entry = find_entry(map_, address);
  return entry != nullptr && entry->is_file() && !entry->shared &&
         (entry->protection & (PROT_READ | PROT_WRITE)) == PROT_READ && image_.is_current();
}

bool LiveMemory::is_data(Address address) const {
  const MapEntry* entry = find_entry(map_, address);
  return entry != nullptr && (entry->protection & PROT_READ) != 0 && !is_code_from_file(*entry) &&
         !entry->path.starts_with("[v");
}

std::shared_ptr<const ElfFile> LiveMemory::use_code(const MapEntry& entry) {
  const bool may_be_object = is_code_from_file(entry) || entry.path == kVdsoPath;
  const Known* known = may_be_object ? find(entry.range.start) : nullptr;
  return known != nullptr ? known->code : nullptr;
}

std::shared_ptr<const ElfFile> LiveMemory::open_code(const MapEntry& entry) const {
  try {
    if (entry.path == kVdsoPath) {
      return std::make_shared<ElfFile>(Bytes(own_vdso().begin(), own_vdso().end()), entry.path);
    }
    return is_code_from_file(entry) ? open_mapped_elf(*process_, entry) : nullptr;
  } catch (const Error&) {
    // Not an object that we understand, so its pages are captured like data.
    return nullptr;
  }
}

const LiveMemory::Known* LiveMemory::find(Address address) {
  const MapEntry* entry = find_entry(map_, address);
  // Reading the map takes the target's lock, so it is done at most once for each call.
  if ((entry == nullptr || entry->protection == PROT_NONE) && map_read_ns_ < call_began_ns_) {
    read_map();
    entry = find_entry(map_, address);
  }
  if (entry == nullptr || entry->protection == PROT_NONE) return nullptr;
  const auto [known, is_new] = known_.try_emplace(entry->range.start);
  if (is_new) {
    known->second = {*entry, open_code(*entry)};
    newly_used_.push_back({{entry->range, entry->protection, entry->file_offset, entry->path,
                            process_->page_size_at(address), std::nullopt},
                           known->second.code});
  }
  return known->second.entry.range.contains(address) ? &known->second : nullptr;
}

std::optional<CodeImage> LiveMemory::code_at(Address address) {
  const Known* known = find(address);
  if (known == nullptr || !known->code) return std::nullopt;
  const ByteView file = known->code->bytes();
  return CodeImage{known->entry.range,
                   file.subspan(std::min<uint64_t>(file.size(), known->entry.file_offset)),
                   known->entry.path == kVdsoPath};
}

std::optional<Page> LiveMemory::page_at(Address page) {
  const Known* known = find(page);
  auto bytes = std::make_shared<PageBytes>();
  if (known == nullptr || !process_->read(page, *bytes)) return std::nullopt;
  return Page{page, known->entry.protection, std::move(bytes)};
}

std::vector<Page> LiveMemory::pages_at(const std::vector<Address>& addresses) {
  if (addresses.empty()) return {};
  // One block and one system call, since a thread may be waiting.
  const auto block = std::make_shared_for_overwrite<PageBytes[]>(addresses.size());
  const size_t count = process_->read_pages(addresses, {block.get(), addresses.size()});
  std::vector<Page> pages =
      MemorySource::pages_at({addresses.begin() + static_cast<ptrdiff_t>(count), addresses.end()});
  for (size_t index = 0; index < count; ++index) {
    if (const Known* known = find(addresses[index])) {
      pages.push_back({addresses[index], known->entry.protection, {block, block.get() + index}});
    }
  }
  return pages;
}

bool LiveMemory::is_heap(Address address) const {
  const MapEntry* entry = find_entry(map_, address);
  return entry != nullptr && !entry->is_file() && entry->protection == (PROT_READ | PROT_WRITE) &&
         known_.contains(entry->range.start);
}

Verdict LiveMemory::explain_missing(Address address) {
  if (!image_.is_current()) return {Status::kNotCaptured, kProgramEnded};
  return {Status::kFault,
          fmt::format("touched {}, which was not readable a moment after the call", address.hex())};
}

}  // namespace microflow
