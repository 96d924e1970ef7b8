#include "record/uprobes/foreign_probes.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "binary/elf/function_name.h"

namespace microflow {
namespace {

// Looking for probes takes at most 1/kTimePerLook of a CPU.
constexpr int64_t kTimePerLook = 500;
constexpr int64_t kCodeMapLifeNs = kSecond;
constexpr size_t kMostPlacesNamed = 5;

// The pages of a file's mapping that are in memory, and are no longer the file's own.
std::vector<Address> private_pages(int pagemap, AddressRange range) {
  constexpr uint64_t kPresent = uint64_t{1} << 63;
  constexpr uint64_t kFilePage = uint64_t{1} << 61;
  std::vector<uint64_t> entries((range.end - range.start) / kPageSize);
  // What cannot be read, as of a process that has ended, stays zero.
  [[maybe_unused]] const ssize_t size =
      ::pread(pagemap, entries.data(), entries.size() * sizeof(uint64_t),
              static_cast<off_t>(range.start.value() / kPageSize * sizeof(uint64_t)));
  std::vector<Address> pages;
  for (size_t index = 0; index < entries.size(); ++index) {
    if ((entries[index] & (kPresent | kFilePage)) == kPresent)
      pages.push_back(range.start + index * kPageSize);
  }
  return pages;
}

// Whether the byte at `at`, which differs from the file's, is where a probe begins.
bool is_probe_at(ByteView in_memory, ByteView in_file, size_t at) {
  constexpr uint8_t kInt3 = 0xcc;
  constexpr uint8_t kCall = 0xe8;
  constexpr std::array<uint8_t, 5> kLongNop = {0x0f, 0x1f, 0x44, 0x00, 0x00};
  // Newer kernels turn a probed five-byte nop into a call.
  if (in_memory[at] == kCall) {
    return at + kLongNop.size() <= in_file.size() &&
           std::ranges::equal(in_file.subspan(at, kLongNop.size()), kLongNop);
  }
  // Among other changed bytes, it is more likely a part of an address that was relocated.
  const auto is_patched = [&](size_t index) {
    return index < in_file.size() && in_memory[index] != in_file[index] &&
           in_memory[index] != kInt3;
  };
  return in_memory[at] == kInt3 && !is_patched(at - 1) && !is_patched(at + 1);
}

std::string place_name(const Object& object, uint64_t address) {
  const auto range = object.range_holding(address);
  const auto symbols = object.symbols_at(range ? range->start : address);
  return fmt::format(
      "{} in {}",
      symbols.empty() ? fmt::format("{:#x}", address) : parse_symbol(symbols.front().name).plain,
      base_name(object.file().path()));
}

}  // namespace

void ForeignProbes::look_before_attaching() {
  for (const auto& [number, process] : processes_.all()) look_at(number, *process, false);
}

void ForeignProbes::look_if_due() {
  if (monotonic_ns() < due_ns_) return;
  const int64_t used_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  const ProcessTable::Processes all = processes_.all();
  std::erase_if(code_maps_, [&](const auto& each) { return !all.contains(each.first); });
  if (all.empty()) return;
  const auto next = all.upper_bound(last_number_);
  const auto& [number, process] = next != all.end() ? *next : *all.begin();
  last_number_ = number;
  look_at(number, *process, true);
  // The delay is capped, because a look that reads a library's symbols is slow but happens only
  // once.
  due_ns_ = monotonic_ns() +
            std::min(kSecond, kTimePerLook * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns));
}

void ForeignProbes::look_at(uint32_t number, const Process& process, bool may_be_ours) {
  CodeMap& code = code_maps_[number];
  if (monotonic_ns() - code.read_ns > kCodeMapLifeNs) {
    code = {process.memory_map(), {}, monotonic_ns()};
    std::erase_if(code.entries, [](const MapEntry& entry) { return !is_code_from_file(entry); });
  }
  const UniqueFd pagemap(::open(process.proc_path("pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  for (const MapEntry& entry : code.entries) {
    for (const Address page : private_pages(pagemap.get(), entry.range)) {
      const auto [object, is_new] = code.objects.try_emplace(entry.range.start);
      try {
        if (is_new) object->second = objects_.mapped_at(process, entry);
      } catch (const Error&) {
        // A file that cannot be read as a program is no reason to end a recording.
      }
      if (object->second) compare_page(process, entry, *object->second, page, may_be_ours);
    }
  }
}

void ForeignProbes::compare_page(const Process& process, const MapEntry& entry,
                                 const Object& object, Address page, bool may_be_ours) {
  const uint64_t offset = entry.file_offset + (page - entry.range.start);
  PageBytes in_memory;
  if (offset >= object.file().bytes().size() || !process.read(page, in_memory)) return;
  ByteView in_file = object.file().bytes().subspan(offset);
  in_file = in_file.first(std::min(in_file.size(), in_memory.size()));
  std::set<std::string> places;
  for (size_t at = 0; at < in_file.size(); ++at) {
    if (in_memory[at] == in_file[at] || !is_probe_at(in_memory, in_file, at)) continue;
    if (may_be_ours && ours_.has_site(object.file(), offset + at)) continue;
    const auto address = object.file().code_address(offset + at);
    if (!address) continue;
    const auto symbols = object.symbols_at(*address);
    if (is_exit_ours_ && std::ranges::count(symbols, "_exit", &FunctionSymbol::name) > 0) continue;
    places.insert(place_name(object, *address));
  }
  if (std::ranges::includes(places_, places)) return;
  // The map may be a second old, and other memory may have taken the place of that code.
  const MemoryMap map = process.memory_map();
  const MapEntry* current = find_entry(map, page);
  if (current != nullptr && *current == entry) places_.merge(places);
}

std::optional<std::string> ForeignProbes::take_note() {
  if (std::exchange(places_noted_, places_.size()) == places_.size()) return std::nullopt;
  std::vector<std::string> named(places_.begin(), places_.end());
  if (named.size() > kMostPlacesNamed) {
    named.resize(kMostPlacesNamed);
    named.push_back(fmt::format("and {} more", places_.size() - kMostPlacesNamed));
  }
  return fmt::format(
      "Somebody else's probes were in the target's code: {}. Each that a call ran into added "
      "microseconds to its latency, which have not been taken off.",
      join(named, ", "));
}

}  // namespace microflow
