#include "target/live_memory.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"
#include "sandbox/process/vdso.h"
#include "target/object_cache.h"

namespace microflow {

LiveMemory::LiveMemory(std::shared_ptr<const Process> process)
    : process_(std::move(process)), image_(*process_), reader_(*process_) {}

void LiveMemory::read_map() {
  map_ = process_->memory_map();
  map_read_ns_ = monotonic_ns();
  std::erase_if(known_, [&](const auto& each) {
    const MapEntry* now = find_entry(map_, each.first);
    if (now != nullptr && *now == each.second.entry) return false;
    code_replaced_ |= each.second.code != nullptr;
    // Entries for code are kept, because a call in progress may still be reading their files.
    return each.second.code == nullptr;
  });
}

bool LiveMemory::begin_call() {
  call_began_ns_ = monotonic_ns();
  if (call_began_ns_ - map_read_ns_ > kSecond) read_map();
  return !code_replaced_ && image_.is_current();
}

std::shared_ptr<const PageBytes> LiveMemory::constant_page(Address page) {
  if (monotonic_ns() - map_read_ns_ > kSecond) read_map();
  if (!is_constant(page) || !image_.is_current()) return nullptr;
  return reader_.read({{page, find_entry(map_, page)}}).front();
}

bool LiveMemory::is_constant(Address page) const {
  const MapEntry* entry = find_entry(map_, page);
  return entry != nullptr && entry->is_file() && !entry->shared &&
         (entry->protection & (PROT_READ | PROT_WRITE)) == PROT_READ;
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

std::optional<LoadedFile> LiveMemory::object_at(Address code) {
  const Known* known = find(code);
  if (known == nullptr || !known->code) return std::nullopt;
  const auto bias = known->code->load_bias(known->entry.range, known->entry.file_offset);
  return bias ? std::optional(LoadedFile{known->code.get(), nullptr, *bias}) : std::nullopt;
}

std::optional<Page> LiveMemory::page_at(Address page) {
  std::vector<Page> pages = pages_at({page});
  return pages.empty() ? std::nullopt : std::optional(std::move(pages.front()));
}

std::vector<PageReader::Request> LiveMemory::requests_for(const std::vector<Address>& addresses) {
  std::vector<PageReader::Request> requests;
  // Finding an address may read the map again, which would leave earlier requests dangling.
  for (int64_t began_with_ns = -1; began_with_ns != map_read_ns_;) {
    began_with_ns = map_read_ns_;
    requests.clear();
    for (const Address address : addresses) {
      if (const Known* known = find(address)) requests.push_back({address, &known->entry});
    }
  }
  return requests;
}

std::vector<Page> LiveMemory::pages_at(const std::vector<Address>& addresses) {
  const std::vector<PageReader::Request> requests = requests_for(addresses);
  std::vector<std::shared_ptr<const PageBytes>> contents = reader_.read(requests);
  std::vector<Page> pages;
  for (size_t index = 0; index < requests.size(); ++index) {
    if (contents[index]) {
      pages.push_back(
          {requests[index].page, requests[index].mapping->protection, std::move(contents[index])});
    }
  }
  return pages;
}

std::optional<int> LiveMemory::protection_of(Address page) {
  const Known* known = find(page);
  return known != nullptr ? std::optional(known->entry.protection) : std::nullopt;
}

bool LiveMemory::is_shared(Address address) const {
  const MapEntry* entry = find_entry(map_, address);
  return entry != nullptr && entry->shared;
}

Verdict LiveMemory::explain_missing(Address address) {
  if (!image_.is_current()) return {Status::kNotCaptured, kProgramEnded};
  if (is_data(address)) {
    return {Status::kNotCaptured,
            "touched a page that was no longer in memory, and reading it would have paged it in"};
  }
  return {Status::kFault,
          fmt::format("touched {}, which was not readable a moment after the call", address.hex())};
}

}  // namespace microflow
