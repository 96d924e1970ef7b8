#include "target/process_code.h"

#include <link.h>
#include <sys/mman.h>

#include <algorithm>

#include "binary/elf/program_headers.h"

namespace microflow {
namespace {

// One object on the dynamic linker's list.
struct LinkEntry {
  uint64_t bias = 0;
  Address dynamic_section;
};

// The list begins with the program. Preloaded libraries come next, then those that the program
// needs, breadth first, and last those that it has opened since.
std::vector<LinkEntry> read_link_list(const Process& process,
                                      const std::vector<LoadedObject>& loaded) {
  // The process may be changing the list, or have damaged it.
  constexpr size_t kMostEntries = 8192;
  const auto word_at = [&](uint64_t address) {
    return process.read_word(Address(address)).value_or(0);
  };
  std::vector<LinkEntry> entries;
  for (const LoadedObject& each : loaded) {
    const auto pointer = debug_pointer_of(each.object->file());
    const uint64_t debug = pointer ? word_at(*pointer + each.bias) : 0;
    if (debug == 0) continue;
    for (uint64_t node = word_at(debug + offsetof(r_debug, r_map));
         node != 0 && entries.size() < kMostEntries;
         node = word_at(node + offsetof(link_map, l_next))) {
      entries.push_back({word_at(node + offsetof(link_map, l_addr)),
                         Address(word_at(node + offsetof(link_map, l_ld)))});
    }
    break;
  }
  return entries;
}

bool is_listed_as(const LoadedObject& loaded, const LinkEntry& entry) {
  return loaded.bias == entry.bias &&
         dynamic_section_of(loaded.object->file()) == entry.dynamic_section.value() - entry.bias;
}

bool is_mapped_from_file(const LoadedObject& loaded, uint64_t address) {
  return std::ranges::any_of(loaded.code_mappings, [&](AddressRange mapping) {
    return mapping.contains(Address(address + loaded.bias));
  });
}

}  // namespace

ProcessCode::ProcessCode(std::shared_ptr<const Process> process, ObjectCache& cache)
    : process_(std::move(process)),
      map_(process_->memory_map()),
      loaded_(cache.loaded_in(*process_, map_)) {}

void ProcessCode::follow_link_order(ObjectCache& cache) {
  std::vector<LoadedObject> ordered;
  for (const LinkEntry& entry : read_link_list(*process_, loaded_)) {
    const auto known = std::ranges::find_if(
        loaded_, [&](const LoadedObject& each) { return is_listed_as(each, entry); });
    if (known != loaded_.end()) {
      ordered.push_back(std::move(*known));
      loaded_.erase(known);
    } else if (const MapEntry* data = find_entry(map_, entry.dynamic_section)) {
      // None of its code is mapped from its file any more, but its data still leads to the file.
      LoadedObject moved{cache.behind(*process_, *data), entry.bias, {}};
      if (moved.object && is_listed_as(moved, entry)) ordered.push_back(std::move(moved));
    }
  }
  loaded_.insert(loaded_.begin(), ordered.begin(), ordered.end());
}

bool ProcessCode::has_loaded(const ElfFile& file) const {
  return std::ranges::any_of(
      loaded_, [&](const LoadedObject& each) { return &each.object->file() == &file; });
}

std::optional<std::string> ProcessCode::unprobeable_mapping(const ElfFile& file,
                                                            uint64_t address) const {
  const MapEntry* entry = nullptr;
  for (const LoadedObject& each : loaded_) {
    if (&each.object->file() != &file) continue;
    if (is_mapped_from_file(each, address)) return std::nullopt;
    if (entry == nullptr) entry = find_entry(map_, Address(address + each.bias));
  }
  if (entry == nullptr) return "has been unmapped";
  if (entry->path == file.path())
    return "has been made writable, shared or not executable, and the kernel probes no such code";
  return fmt::format(
      "has been remapped to {}, as when a program moves its code to huge pages, and the kernel "
      "probes only code that is mapped from its own file",
      entry->is_file() ? entry->path : "anonymous memory");
}

std::vector<uint64_t> ProcessCode::patched_bytes(const ElfFile& file, CodeRange range) const {
  for (const LoadedObject& each : loaded_) {
    if (&each.object->file() != &file || !is_mapped_from_file(each, range.start)) continue;
    std::vector<uint64_t> patched = microflow::patched_bytes(*process_, file, each.bias, range);
    if (!patched.empty()) return patched;
  }
  return {};
}

std::optional<uint64_t> load_bias(const ElfFile& file, const Process& process) {
  for (const MapEntry& entry : process.memory_map()) {
    const UniqueFd fd = is_code_from_file(entry) ? process.open_mapped_file(entry) : UniqueFd();
    if (fd && file_id(fd.get()) == file_id(file.fd()))
      return file.load_bias(entry.range, entry.file_offset);
  }
  return std::nullopt;
}

std::vector<uint64_t> patched_bytes(const Process& process, const ElfFile& file, uint64_t bias,
                                    CodeRange range) {
  constexpr uint8_t kBreakpoint = 0xcc;
  const ByteView original = file.code_from(range.start);
  const AddressRange wanted{
      Address(range.start + bias),
      Address(range.start + bias) + std::min<uint64_t>(range.end - range.start, original.size())};
  std::vector<uint64_t> patched;
  for (Address page = wanted.start.page(); page < wanted.end; page = page + kPageSize) {
    const AddressRange part = wanted.intersect(page_range(page));
    Bytes actual(part.size());
    // Skip a page that is not in memory, since reading it would bring it in. It matches the file,
    // unless it was patched and then swapped out.
    if (!process.is_resident(page) || !process.read(part.start, actual)) continue;
    for (size_t index = 0; index < actual.size(); ++index) {
      const uint64_t offset = part.start - wanted.start + index;
      if (actual[index] != original[offset] && actual[index] != kBreakpoint)
        patched.push_back(range.start + offset);
    }
  }
  return patched;
}

}  // namespace microflow
